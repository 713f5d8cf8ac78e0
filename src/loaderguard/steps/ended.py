"""A step on an iterator or a loader that the program has already ended."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ..core.fields import one_of
from .base import Consumer, ConsumerStep, ScriptContext, State
from .iterator import Iter


@dataclass(frozen=True)
class Reuse(ConsumerStep):
    """Ask a closed loader for a batch, or an iterator that `close()` or a newer one has ended.

    Any answer will do but a hang, unless the contract has `ends_loudly`. The first iterator is
    dropped afterwards.
    """

    name, text = "reuse", "ask the ended {what} for a batch"
    what: str = one_of("iterator", "loader")

    def objection(self, state: State) -> str | None:
        if state.second:
            return "there are two loaders"
        if self.what == "loader":
            return None if state.has_loader and state.closed else "there is no closed loader"
        is_ended = 0 in state.iterators and (state.closed or 1 in state.iterators)
        return None if is_ended else "there is no closed or older iterator"

    def effect(self, state: State) -> State:
        return replace(state, iterators=state.iterators - {0}, abandoned=True)

    def perform(self, consumer: Consumer) -> None:
        consumer.reuse(anew=self.what == "loader")

    def script(self, context: ScriptContext) -> list[str]:
        start = ["iterator = None", *Iter().script(context)] if self.what == "loader" else []
        asking = [*start, "next(iterator, None)", *context.each_batch]
        return [
            "with contextlib.suppress(Exception):",
            *(f"    {line}" for line in asking),
            "iterator = None",
        ]
