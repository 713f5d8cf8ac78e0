"""The same laws where the loader is not alone in one forked program."""

from dataclasses import replace

from ..regression import EPOCH, Family
from ..scenario import Scenario
from ..steps import Break, BuildSecond, CloseSecond, DropSecond, Finish, Iter, Next, SetEpoch, Step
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


def _two_loaders(point: Point) -> Scenario | None:
    first = [Iter(), Next(point["batches"])] if point["batches"] else [Iter()]
    second = [BuildSecond(), Iter(1), *_SECOND_LOADER[point["second"]]]
    return scenario_at(point, [*first, *second, Finish()], length=7, batch_size=2)


INTERPRETERS = Sweep(
    "sweep_interpreters",
    Family.SHARDING,
    "The ranks' shares, where each rank is an interpreter of its own",
    {"shuffle": (True, False), "world_size": (2,), **KINDS, "num_workers": (0,)},
    _separate_ranks,
    budget=110,
)
TWO_LOADERS = Sweep(
    "sweep_two_loaders",
    Family.FORK_THREAD_SAFETY,
    "A second loader is used after each batch of the first",
    {"batches": (1, 0, 2, 3), "second": tuple(_SECOND_LOADER), **KINDS, "shuffle": BOTH, **WORKERS},
    _two_loaders,
    budget=25,
)
