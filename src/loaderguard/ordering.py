"""Which steps are possible after which. It reads only the steps, never a loader."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Iterable

from . import steps


@dataclass(frozen=True)
class State:
    has_loader: bool = True
    closed: bool = False
    iterators: frozenset[int] = frozenset()
    holding: bool = False
    saved: bool = False
    abandoned: bool = False
    """Whether the latest epoch's iterator is gone. Loaders differ on what their state then is."""
    ended: bool = False

    def objection(self, step: steps.Step) -> str | None:
        if self.ended:
            return "the program has exited"
        if isinstance(step, (steps.Save, steps.Load)):
            return self._objection_to_resume(step)
        starts_epoch = isinstance(step, (steps.Iter, steps.Reset))
        needs_loader = isinstance(step, (steps.Close, steps.DropLoader, steps.SetEpoch))
        if (starts_epoch or needs_loader) and not self.has_loader:
            return "the loader has been dropped"
        if isinstance(step, steps.Build) and (self.has_loader or self.iterators):
            return "the old loader or an iterator is still held"
        if (starts_epoch or isinstance(step, (steps.Next, steps.Finish))) and self.closed:
            return "the loader is closed"
        if isinstance(step, steps.Iter):
            exists = step.iterator in self.iterators
            return "that iterator exists; reset or break first" if exists else None
        if isinstance(step, steps.IteratorStep) and step.iterator not in self.iterators:
            return "there is no such iterator"
        return None

    def _objection_to_resume(self, step: steps.Step) -> str | None:
        if not self.has_loader or self.closed:
            return "the loader has been dropped or closed"
        if isinstance(step, steps.Save):
            return "the epoch has no single, live iterator" if self.abandoned else None
        if self.iterators:
            return "an iterator is still held"
        return None if self.saved else "no state has been saved"

    def after(self, step: steps.Step) -> State:
        if isinstance(step, steps.IteratorStep):
            return self._after_iterator_step(step)
        if isinstance(step, (steps.Save, steps.Load)):
            return replace(self, saved=True, abandoned=False)
        if isinstance(step, steps.Build):
            return replace(self, has_loader=True, closed=False, abandoned=False)
        if isinstance(step, steps.DropLoader):
            return replace(self, has_loader=False)
        if isinstance(step, steps.Close):
            return replace(self, closed=True)
        if isinstance(step, (steps.Hold, steps.Delay, steps.Release)):
            return replace(self, holding=not isinstance(step, steps.Release))
        return replace(self, ended=isinstance(step, steps.Exit))

    def _after_iterator_step(self, step: steps.IteratorStep) -> State:
        if isinstance(step, (steps.Iter, steps.Reset)):
            iterators = self.iterators | {step.iterator}
            return replace(self, iterators=iterators, abandoned=iterators != {0})
        if isinstance(step, steps.Break):
            return replace(self, iterators=self.iterators - {step.iterator}, abandoned=True)
        return self

    def letting_go(self) -> list[steps.Step]:
        """The steps after which the program holds nothing."""
        listed: list[steps.Step] = [steps.Release()] if self.holding else []
        listed += (steps.Break(iterator) for iterator in sorted(self.iterators))
        return [*listed, steps.DropLoader()] if self.has_loader else listed


def state_after(played: Iterable[steps.Step]) -> State:
    state = State()
    for step in played:
        state = state.after(step)
    return state


def first_impossible(listed: Iterable[steps.Step]) -> tuple[int, str] | None:
    """The number, from 1, of the first step that cannot be played, and why."""
    state = State()
    for number, step in enumerate(listed, 1):
        objection = state.objection(step)
        if objection:
            return number, objection
        state = state.after(step)
    return None


def repaired(listed: Iterable[steps.Step]) -> list[steps.Step]:
    """Leave out what has become impossible, and start each epoch in the way that is possible."""
    state, kept = State(), []
    for step in listed:
        if isinstance(step, (steps.Iter, steps.Reset)):
            step = (steps.Reset if step.iterator in state.iterators else steps.Iter)(step.iterator)
        if state.objection(step) is None:
            kept.append(step)
            state = state.after(step)
    return kept
