"""The step that evaluates one of a framework's examples."""

from __future__ import annotations

from dataclasses import dataclass

from ..core.examples import examples
from .base import Consumer, ConsumerStep, ScriptContext


@dataclass(frozen=True)
class Evaluate(ConsumerStep):
    """Any result will do, and any error. A baseline records which it was."""

    name, text = "evaluate", "evaluate {example}"
    example: str = ""

    def __str__(self) -> str:
        known = examples().get(self.example)
        return self.text.format(example=known.expression if known else self.example)

    def perform(self, consumer: Consumer) -> None:
        consumer.evaluate(self.example)

    def script(self, context: ScriptContext) -> list[str]:
        example = examples()[self.example]
        return [
            *example.setup.splitlines(),
            f"DataLoader = {context.factory}",
            f"result = outcome_of(lambda: ({example.expression}))",
        ]
