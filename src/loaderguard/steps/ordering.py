"""Which lists of steps are possible."""

from __future__ import annotations

from collections.abc import Iterable

from .base import State, Step
from .iterator import Break, Iter, Reset
from .loader import DropLoader
from .second_loader import DropSecond
from .supervised import Release


def state_after(done: Iterable[Step]) -> State:
    state = State()
    for step in done:
        state = state.after(step)
    return state


def letting_go(state: State) -> list[Step]:
    """The steps after which the program holds nothing."""
    listed: list[Step] = [Release()] if state.holding else []
    listed += (Break(iterator) for iterator in sorted(state.iterators))
    if state.second in ("open", "closed"):
        listed.append(DropSecond())
    return [*listed, DropLoader()] if state.has_loader else listed


def first_impossible(listed: Iterable[Step]) -> tuple[int, str] | None:
    """The number, from 1, of the first step that cannot be run, and why."""
    state = State()
    for number, step in enumerate(listed, 1):
        objection = state.objection(step)
        if objection:
            return number, objection
        state = state.after(step)
    return None


def repaired(listed: Iterable[Step]) -> list[Step]:
    """Leave out what has become impossible, and start each epoch in the way that is possible."""
    state, kept = State(), []
    for step in listed:
        if isinstance(step, (Iter, Reset)):
            step = (Reset if step.iterator in state.iterators else Iter)(step.iterator)
        if state.objection(step) is None:
            kept.append(step)
            state = state.after(step)
    return kept


def has_two_iterators(listed: Iterable[Step]) -> bool:
    """Whether one loader is given a second iterator."""
    state = State()
    for step in listed:
        if getattr(step, "iterator", 0) and not state.second:
            return True
        state = state.after(step)
    return False
