"""Which steps are possible after which. It reads only the steps, never a loader."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from . import steps


@dataclass(frozen=True)
class State:
    has_loader: bool = True
    closed: bool = False
    iterators: frozenset[int] = frozenset()
    holding: bool = False
    ended: bool = False

    def objection(self, step: steps.Step) -> str | None:
        if self.ended:
            return "the program has exited"
        if (
            isinstance(step, steps.Iter | steps.Reset | steps.Close | steps.DropLoader)
            and not self.has_loader
        ):
            return "the loader has been dropped"
        if isinstance(step, steps.Build) and (self.has_loader or self.iterators):
            return "the old loader or an iterator is still held"
        if isinstance(step, steps.Iter | steps.Reset) and self.closed:
            return "the loader is closed"
        if isinstance(step, steps.Iter):
            return (
                "that iterator exists; reset or break first"
                if step.iterator in self.iterators
                else None
            )
        if isinstance(step, steps.IteratorStep) and step.iterator not in self.iterators:
            return "there is no such iterator"
        return None

    def after(self, step: steps.Step) -> Self:
        match step:
            case steps.Build():
                return replace(self, has_loader=True, closed=False)
            case steps.DropLoader():
                return replace(self, has_loader=False)
            case steps.Close():
                return replace(self, closed=True)
            case steps.Iter():
                return replace(self, iterators=self.iterators | {step.iterator})
            case steps.Break():
                return replace(self, iterators=self.iterators - {step.iterator})
            case steps.Hold() | steps.Release():
                return replace(self, holding=isinstance(step, steps.Hold))
            case steps.Exit():
                return replace(self, ended=True)
        return self


def state_after(played: Sequence[steps.Step]) -> State:
    state = State()
    for step in played:
        state = state.after(step)
    return state


def first_impossible(listed: Sequence[steps.Step]) -> tuple[int, str] | None:
    """The number, from 1, of the first step that cannot be played, and why."""
    state = State()
    for number, step in enumerate(listed, 1):
        if objection := state.objection(step):
            return number, objection
        state = state.after(step)
    return None
