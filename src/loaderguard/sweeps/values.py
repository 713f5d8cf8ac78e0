"""Every dtype in every layout, extreme numbers, containers, and samples that differ."""

from ..core.values import ARRAYS, LAYOUTS, OTHERS
from ..regression import EPOCH, Family
from ..scenario import Scenario
from ..steps import CompareValues
from .space import Point, Sweep, scenario_at


def _values(point: Point) -> Scenario | None:
    if point["extra"] not in ARRAYS and point["layout"] != "vector":
        return None
    steps = [*EPOCH, CompareValues()] if point["num_workers"] else EPOCH
    return scenario_at(point, steps, length=4, batch_size=2, structure="dict")


VALUES = Sweep(
    "sweep_values",
    Family.DELIVERY,
    "Each kind of value arrives as it was read, or is refused",
    {"extra": (*ARRAYS, *OTHERS), "layout": tuple(LAYOUTS), "num_workers": (0, 1)},
    _values,
    budget=45,
)
