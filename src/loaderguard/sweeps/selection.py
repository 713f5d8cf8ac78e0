"""Chooses a sweep's cases for a target: all that are cheap, and all pairs of values in the rest.

Costs are worked out from the scenario and the preflight, and never timed, so that every run has
the same cases.
"""

import itertools
import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from .. import steps
from ..judge.capabilities import Capabilities
from ..scenario import Scenario
from .space import Point, Sweep

_Choice = tuple[str, Any]

# These costs are in starts of a forked worker.
_THREAD, _SAMPLE, _INTERPRETER, _INTERPRETER_WITH_A_FRAMEWORK = 0.35, 0.007, 10, 50
_MOST_SAMPLES_IF_CHEAP = 100
_MOST_OVER_BUDGET = 40
_SETUP = ("kind", "num_workers")


@dataclass(frozen=True)
class Selection:
    costly: list[Scenario]
    cheap: list[Scenario]
    """In a seeded random order, so that a sweep that is cut short has still seen a bit of all."""


def select(sweep: Sweep, capabilities: Capabilities, *, thorough: bool = False) -> Selection:
    space = _Space(sweep, capabilities)
    every = list(space.every_case(with_workers=thorough))
    cheap = [case for case in every if space.is_cheap(case)]
    space.chance.shuffle(cheap)
    if thorough:
        return Selection([case for case in every if not space.is_cheap(case)], cheap)
    return Selection(space.within_budget(space.pairs()), cheap)


class _Space:
    def __init__(self, sweep: Sweep, capabilities: Capabilities) -> None:
        self.chance = random.Random(sweep.name)
        self._sweep, self._capabilities = sweep, capabilities
        self._cases: dict[tuple[Any, ...], Scenario | None] = {}
        self._axes = dict(sweep.axes)
        for axis, values in sweep.axes.items():
            if len(values) < 10:  # Most of a space may lie in options that the target lacks.
                self._axes[axis] = [v for v in values if any(self._points_with([(axis, v)]))]

    def _case(self, point: Point) -> Scenario | None:
        """The case as this target would run it, or None if it cannot."""
        key = tuple(point[axis] for axis in self._axes)
        if key not in self._cases:
            case = self._sweep.case(point)
            case = case and self._capabilities.adapted(case)
            self._cases[key] = case if case and self._suits(case) else None
        return self._cases[key]

    def _suits(self, case: Scenario) -> bool:
        capabilities = self._capabilities
        if case.has(steps.Length) and "__len__" not in capabilities.methods:
            return False
        # A dataset that shares itself out among the ranks leaves the loader nothing to do.
        lacks_ranks = "world_size" not in capabilities.options_for(case)
        if case.options.world_size > 1 and lacks_ranks:
            return False
        return not capabilities.why_unsupported(case)

    def _points_with(self, choices: Iterable[_Choice]) -> Iterator[Point]:
        """The points that have these values and can be run, and are otherwise plain."""
        fixed = dict(choices)
        free = [axis for axis in _SETUP if axis in self._axes and axis not in fixed]
        for values in itertools.product(*(self._axes[axis] for axis in free)):
            point = {**self._sweep.plainest, **dict(zip(free, values, strict=True)), **fixed}
            if self._case(point):
                yield point

    def every_case(self, *, with_workers: bool) -> Iterator[Scenario]:
        axes = dict(self._axes)
        for axis in (
            () if with_workers else ("num_workers", "persistent_workers", "prefetch_factor")
        ):
            if axis in axes:
                axes[axis] = axes[axis][:1]
        points = (dict(zip(axes, row, strict=True)) for row in itertools.product(*axes.values()))
        return _distinct(filter(None, map(self._case, points)))

    def pairs(self) -> Iterator[Scenario]:
        """Costly cases that have first each value, and then each pair of values."""
        choices = [(axis, value) for axis, values in self._axes.items() for value in values]
        pairs = [pair for pair in itertools.combinations(choices, 2) if pair[0][0] != pair[1][0]]
        self.chance.shuffle(pairs)
        covered: set[frozenset[_Choice]] = set()
        for wanted in [*zip(choices), *pairs]:
            if frozenset(wanted) in covered:
                continue
            if point := next(filter(self._is_costly, self._points_with(wanted)), None):
                point = self._improved(point, dict(wanted), covered)
                covered |= _combinations_in(point)
                yield from filter(None, [self._case(point)])

    def _is_costly(self, point: Point) -> bool:
        case = self._case(point)
        return case is not None and not self.is_cheap(case)

    def _improved(self, point: Point, fixed: Point, covered: set[frozenset[_Choice]]) -> Point:
        """Each other axis in turn takes the value that adds most."""
        for axis, values in self._axes.items():
            if axis not in fixed:
                some = self.chance.sample(values, min(len(values), 20))
                others = [{**point, axis: value} for value in some]
                others.sort(key=lambda other: -len(_combinations_in(other, axis) - covered))
                point = next(filter(self._is_costly, others), point)
        return point

    def within_budget(self, cases: Iterator[Scenario]) -> list[Scenario]:
        chosen, left, over = [], float(self._sweep.budget), 0
        for case in _distinct(cases):
            if (cost := self._cost(case)) <= left:
                chosen.append(case)
                left -= cost
            elif (over := over + 1) > _MOST_OVER_BUDGET:
                break
        return chosen

    def is_cheap(self, case: Scenario) -> bool:
        starts_something = case.options.num_workers or self._capabilities.processes_without_workers
        is_long = case.dataset.length > _MOST_SAMPLES_IF_CHEAP
        return not (starts_something or is_long or case.separate_ranks or case.leak_check)

    def _cost(self, case: Scenario) -> float:
        capabilities, options = self._capabilities, case.options
        has_a_framework = capabilities.frameworks.keys() - {"numpy"}
        interpreter = _INTERPRETER_WITH_A_FRAMEWORK if has_a_framework else _INTERPRETER
        start: float = interpreter if capabilities.spawns_workers else 1
        if options.worker_type == "thread" or not capabilities.worker_processes:
            start = _THREAD
        epochs = sum(step.starts_epoch for step in case.steps)
        loaders = sum(isinstance(step, steps.Build | steps.BuildSecond) for step in case.program)
        workers = max(options.num_workers, capabilities.processes_without_workers)
        return (
            start * workers * (loaders if options.persistent_workers else epochs)
            + _SAMPLE * epochs * case.dataset.length
            + (interpreter * options.world_size if case.separate_ranks else 0)
        )


def _combinations_in(point: Point, axis: str | None = None) -> set[frozenset[_Choice]]:
    """Its values and their pairs. With an axis, only those that involve that."""
    firsts = point.items() if axis is None else [(axis, point[axis])]
    return set(map(frozenset, itertools.product(firsts, point.items())))


def _distinct(cases: Iterable[Scenario]) -> Iterator[Scenario]:
    """Pins and a target's own kind of dataset can turn two points into one scenario."""
    seen = set()
    for case in cases:
        key = tuple(case.steps), case.options, case.dataset
        if key not in seen:
            seen.add(key)
            yield case
