"""Every short sequence of calls, and then a whole epoch."""

from collections.abc import Iterator

from ..regression import EPOCH, Family
from ..scenario import Scenario
from ..steps import (
    Break,
    Build,
    DropLoader,
    Finish,
    Iter,
    Length,
    Load,
    Next,
    Reset,
    Save,
    SetEpoch,
)
from ..steps.base import State, Step
from ..steps.ordering import repaired
from .space import BOTH, WORKERS, Point, Sweep, scenario_at

_LONGEST = 4
_CALLS: dict[str, Step] = {
    step.name: step
    for step in (Iter(), Next(), Finish(), Break(), Reset(), Length(), SetEpoch(), Save(), Load())
}
_ONLY_ASK = (Length(), Save())


def _sequences(length: int, done: tuple[Step, ...], state: State) -> Iterator[str]:
    if len(done) == length:
        yield ".".join(step.name for step in done)
        return
    for step in _CALLS.values():
        # Loaders differ on whether set_epoch() discards a loaded position.
        is_unclear = {SetEpoch(), Load()} <= {step, *done}
        adds_nothing = done[-1:] == (step,) and step in (*_ONLY_ASK, SetEpoch())
        if not (state.objection(step) or is_unclear or adds_nothing):
            yield from _sequences(length, (*done, step), state.after(step))


def _calls(point: Point) -> Scenario | None:
    """With a seed, a second loader makes the same calls but for those that only ask."""
    calls = [_CALLS[name] for name in point["calls"].split(".")]
    steps = repaired([*calls, Finish(), *EPOCH])
    if not point["shuffle"]:
        return scenario_at(point, steps, length=5, batch_size=2)
    if Load() in calls or set(calls).isdisjoint(_ONLY_ASK):
        return None
    twin = [DropLoader(), Build(), *(step for step in steps if step not in _ONLY_ASK)]
    return scenario_at(point, [*steps, *twin], length=5, batch_size=2, seed=5)


CALLS = Sweep(
    "sweep_calls",
    Family.RESET_EPOCH,
    f"Each sequence of up to {_LONGEST} calls",
    {
        "calls": [
            calls for length in range(1, _LONGEST + 1) for calls in _sequences(length, (), State())
        ],
        "shuffle": BOTH,
        **WORKERS,
    },
    _calls,
    budget=35,
)
