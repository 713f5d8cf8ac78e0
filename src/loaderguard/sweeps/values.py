"""Every dtype in every layout, extreme numbers, containers, and samples that differ."""

from ..core.values import ARRAYS, LAYOUTS, OTHERS
from ..regression import EPOCH, Family
from ..scenario import Scenario
from ..steps import Break, CompareValues, Edit, Finish, Iter, Next
from .space import BOTH, KINDS, WORKERS, Point, Sweep, scenario_at


def _values(point: Point) -> Scenario | None:
    if point["extra"] not in ARRAYS and point["layout"] != "vector":
        return None
    if point["layout"].startswith("large") and point["extra"] not in ("float32", "int64"):
        return None
    steps = [*EPOCH, CompareValues()] if point["num_workers"] else EPOCH
    return scenario_at(point, steps, length=4, batch_size=2, structure="dict")


def _edits(point: Point) -> Scenario | None:
    """The consumer writes into its first batch, then into the others, and reads another epoch."""
    steps = [Iter(), Next(keep=True), Edit(), Finish(keep=True), Edit(), Break(), *EPOCH]
    return scenario_at(point, steps, length=5)


VALUES = Sweep(
    "sweep_values",
    Family.DELIVERY,
    "Each kind of value arrives as it was read, or is refused",
    {"extra": (*ARRAYS, *OTHERS), "layout": tuple(LAYOUTS), "num_workers": (0, 1)},
    _values,
    budget=45,
)
EDITS = Sweep(
    "sweep_edits",
    Family.DELIVERY,
    "What the consumer writes into a batch reaches no other",
    {
        "batch_size": (2, 1),
        "cached": (True, False),
        "tensors": BOTH,
        "array_bytes": (8, 1 << 16),
        **KINDS,
        **WORKERS,
    },
    _edits,
    budget=15,
)
