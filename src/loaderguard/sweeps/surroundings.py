"""The same laws where the loader is not alone in one forked program."""

from dataclasses import replace

from ..regression import EPOCH, Family
from ..scenario import Scenario
from ..steps import (
    Break,
    BuildSecond,
    CloseSecond,
    Crowd,
    DropSecond,
    Finish,
    Iter,
    Next,
    SetEpoch,
    Step,
)
from .sizes import for_each_rank
from .space import BOTH, KINDS, WORKERS, Point, Sweep, scenario_at

_SECOND_LOADER: dict[str, list[Step]] = {
    "read": [Finish(1), Break(1)],
    "interleaved": [Next(1, 1), Next(), Finish(1)],
    "dropped": [Next(1, 1), Break(1), DropSecond()],
    "closed": [Next(1, 1), CloseSecond()],
}


def _separate_ranks(point: Point) -> Scenario | None:
    steps = for_each_rank([SetEpoch(0), *EPOCH, SetEpoch(1), *EPOCH], point["world_size"])
    scenario = scenario_at(point, steps, length=48)
    return scenario and replace(scenario, separate_ranks=True)


def _crowded(point: Point) -> Scenario | None:
    steps = [Crowd(point["by"]), Iter(), Next(), Break(), *EPOCH]
    return scenario_at(point, steps, length=7, batch_size=2)


def _leaks_of_ranks(point: Point) -> Scenario | None:
    """A leak check builds a loader for each of its cycles, and those take turns as the ranks."""
    scenario = scenario_at(point, [Iter(), Next()], length=12, batch_size=2, world_size=2)
    return scenario and replace(scenario, leak_check=True)


def _two_loaders(point: Point) -> Scenario | None:
    first = [Iter(), Next(point["batches"])] if point["batches"] else [Iter()]
    second = [BuildSecond(), Iter(1), *_SECOND_LOADER[point["second"]]]
    return scenario_at(point, [*first, *second, Finish()], length=7, batch_size=2)


INTERPRETERS = Sweep(
    "sweep_interpreters",
    Family.SHARDING,
    "The ranks' shares, where each rank is an interpreter of its own",
    {"shuffle": (True, False), "world_size": (2,), **KINDS, "num_workers": (0, 2)},
    _separate_ranks,
    budget=110,
)
RANK_LEAKS = Sweep(
    "sweep_rank_leaks",
    Family.LEAK,
    "The loaders of ranks leave nothing behind",
    {**KINDS, "shuffle": BOTH, "num_workers": (0, 1)},
    _leaks_of_ranks,
    budget=2,
)
HOSTS = Sweep(
    "sweep_hosts",
    Family.FORK_THREAD_SAFETY,
    "A break and an epoch in a program that is already large or busy",
    {"by": ("files", "objects", "thread"), "num_workers": (0, 1)},
    _crowded,
    budget=7,
)
TWO_LOADERS = Sweep(
    "sweep_two_loaders",
    Family.FORK_THREAD_SAFETY,
    "A second loader is used after each batch of the first",
    {"batches": (1, 0, 2, 3), "second": tuple(_SECOND_LOADER), **KINDS, "shuffle": BOTH, **WORKERS},
    _two_loaders,
    budget=25,
)
