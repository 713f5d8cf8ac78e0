"""A sweep is a few axes, and a function from one value of each to a scenario."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from ..datasets import dataset_kinds
from ..regression import Family
from ..scenario import Dataset, Options, Scenario
from ..steps import Step
from ..steps.ordering import letting_go, state_after

Point = Mapping[str, Any]

PLAIN = "plain"
BOTH = (False, True)
KINDS = {"kind": tuple(sorted(dataset_kinds(), key=lambda kind: (kind != "map", kind)))}
WORKERS: dict[str, Sequence[Any]] = {
    "num_workers": (0, 1, 2, 3),
    "worker_type": ("default", "thread"),
    "persistent_workers": BOTH,
}
"""The axes that most sweeps share."""


@dataclass(frozen=True)
class Sweep:
    name: str
    family: Family
    title: str
    axes: Mapping[str, Sequence[Any]]
    """The first value of each is its plainest. Baselines store the names of cases, so it stays."""
    make: Callable[[Point], Scenario | None]
    """None for a point that makes no sense, or adds nothing."""
    budget: int = 70
    """What its costly cases may cost together, in starts of a forked worker."""

    @property
    def plainest(self) -> dict[str, Any]:
        return {axis: values[0] for axis, values in self.axes.items()}

    def case(self, point: Point) -> Scenario | None:
        """Its name has the values that are not the plainest, in characters that -k accepts."""
        scenario = self.make(point)
        if scenario is None or scenario.contradiction():
            return None
        own = (f"{axis}:{point[axis]}" for axis, v in self.axes.items() if point[axis] != v[0])
        return replace(scenario, name="+".join(own) or PLAIN)

    def case_named(self, name: str) -> Scenario | None:
        point = self.plainest
        for part in name.split("+") if name != PLAIN else ():
            axis, _, text = part.partition(":")
            values = [value for value in self.axes.get(axis, ()) if str(value) == text]
            if not values:
                return None
            point[axis] = values[0]
        case = self.case(point)
        return case if case and case.name == name else None


def scenario_at(point: Point, steps: Sequence[Step], **more: Any) -> Scenario | None:
    """A value that is named after a field of the options or of the dataset sets that field.

    The steps end with nothing held, so that a case does the same alone as among others.
    """
    given = {**point, **more}
    options, dataset = Options(**_fields_of(Options, given)), Dataset(**_fields_of(Dataset, given))
    if options.worker_type == "thread" and not options.num_workers:
        return None
    return Scenario("", [*steps, *letting_go(state_after(steps))], options, dataset)


def _fields_of(kind: Any, given: Point) -> Point:
    return {field.name: given[field.name] for field in fields(kind) if field.name in given}
