"""What the rest of a training program does beside its loader."""

from __future__ import annotations

from ..core.native import native_call
from .base import Consumer, ConsumerStep, ScriptContext


class Compute(ConsumerStep):
    """Starts the framework's native thread pool, which a later fork copies without threads."""

    name, text = "compute", "run a parallel native operation, as a model does"

    def perform(self, consumer: Consumer) -> None:
        native_call(in_parallel=True)

    def script(self, context: ScriptContext) -> list[str]:
        threads = ["torch.set_num_threads(2)"] if context.native_call.startswith("torch.") else []
        return [*threads, context.native_call]


class Draw(ConsumerStep):
    """The first seeds the global generators. In a later one they must go on from that seed."""

    name, text = "draw", "draw from the program's own random generators"

    def perform(self, consumer: Consumer) -> None:
        consumer.check_generators()

    def script(self, context: ScriptContext) -> list[str]:
        return []
