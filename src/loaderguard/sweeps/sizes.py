"""Every small size, with every option."""

from ..regression import EPOCH, Family
from ..scenario import Scenario
from ..steps import Build, DropLoader, Length, SetEpoch, Step
from .space import BOTH, KINDS, WORKERS, Point, Sweep, scenario_at


def for_each_rank(steps: list[Step], world_size: int) -> list[Step]:
    return [*steps, *[DropLoader(), Build(), *steps] * (world_size - 1)]


def _epochs(point: Point) -> Scenario | None:
    if not point["len"]:
        return scenario_at(point, EPOCH * 3)
    has_a_length = point["kind"] == "map" and not point["shuffle"]
    return scenario_at(point, [Length(), *EPOCH]) if has_a_length else None


def _shares(point: Point) -> Scenario | None:
    epochs = [SetEpoch(0), *EPOCH, SetEpoch(1), *EPOCH] if point["shuffle"] else [*EPOCH]
    return scenario_at(point, for_each_rank(epochs, point["world_size"]))


SIZES = Sweep(
    "sweep_sizes",
    Family.DELIVERY,
    "Three epochs of each length, batch size and option",
    {
        "length": (5, 0, 1, 2, 3, 4, 6, 7, 8, 9, 10, 25),
        "batch_size": (2, 1, 3),
        **KINDS,
        "shuffle": BOTH,
        "drop_last": BOTH,
        "len": BOTH,
        **WORKERS,
        "prefetch_factor": (None, 1),
    },
    _epochs,
    budget=130,
)
SHARES = Sweep(
    "sweep_shares",
    Family.SHARDING,
    "The ranks' shares of each length",
    {
        "length": (5, 1, 2, 3, 4, 6, 7, 10),
        "world_size": (2, 3),
        "batch_size": (2, 1),
        **KINDS,
        "shuffle": BOTH,
        "drop_last": BOTH,
        "num_workers": (0, 2),
    },
    _shares,
    budget=25,
)
