"""Steps on a second loader, as one for validation is. Its dataset has other samples."""

from __future__ import annotations

from dataclasses import replace

from .base import Consumer, ConsumerStep, ScriptContext, State
from .loader import close


class BuildSecond(ConsumerStep):
    name, text = "build-second", "build a second loader, which the second iterator is to read"

    def objection(self, state: State) -> str | None:
        is_held = 1 in state.iterators or state.second in ("open", "closed")
        return "a second loader or iterator is still held" if is_held else None

    def effect(self, state: State) -> State:
        return replace(state, second="open")

    def perform(self, consumer: Consumer) -> None:
        consumer.build_second()

    def script(self, context: ScriptContext) -> list[str]:
        return [] if context.rebuilt_each_epoch else [f"other = {context.build_second}"]


class _SecondLoaderStep(ConsumerStep):
    shuts_down = True

    def objection(self, state: State) -> str | None:
        return None if state.second in ("open", "closed") else "there is no second loader"


class CloseSecond(_SecondLoaderStep):
    name, text = "close-second", "close the second loader"

    def effect(self, state: State) -> State:
        return replace(state, second="closed")

    def perform(self, consumer: Consumer) -> None:
        close(consumer, second=True)

    def script(self, context: ScriptContext) -> list[str]:
        if "loader" in context.closable:
            return ["other.close()"]
        return ["second.close()"] if 1 in context.state.iterators else []


class DropSecond(_SecondLoaderStep):
    name, text = "drop-second", "drop the second loader"

    def effect(self, state: State) -> State:
        return replace(state, second="dropped")

    def perform(self, consumer: Consumer) -> None:
        consumer.second_loader = None

    def script(self, context: ScriptContext) -> list[str]:
        return [] if context.rebuilt_each_epoch else ["other = None"]
