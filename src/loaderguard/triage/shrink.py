"""Shrinks a failing scenario by deleting steps and simplifying what is left.

Hypothesis's own shrinker assumes that a test always gives the same answer, and needs about ten
times the runs.
"""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from .. import steps
from ..core.fields import non_defaults
from ..judge.occurrences import Occurrence
from ..scenario import Dataset, Scenario
from ..steps.ordering import repaired
from .reproducer import Reproducer


class Shrinker:
    def __init__(self, failure: Occurrence, reproducer: Reproducer) -> None:
        self._example = failure
        self.best = scenario = failure.result.scenario
        self._reproducer = reproducer
        # With a wait after every step, the hits of a delayed line come in a fixed order.
        self._keeps_waits = scenario.has(steps.Delay) and with_fills(scenario.steps) == list(
            scenario.steps
        )
        self._rejected: set[str] = set()

    def shrink(self) -> Occurrence:
        if not self.best.leak_check:
            self._try(replace(self.best, steps=self.best.steps[: self._example.finding.step]))
        self._keep_only_the_end()
        self._steady()
        while self._reproducer.budget.has_time():
            before = self.best
            self._delete_steps()
            for simplifications in (_plainer_settings, _plainer_steps):
                while any(map(self._try, simplifications(self.best))):
                    pass
            if self.best == before:
                break
        return self._example

    def trim(self) -> Occurrence:
        """One cheap pass, for a scenario that is small already.

        The steps of a leak check stay, as they have to repeat.
        """
        if not self.best.has(steps.Census):
            for at in reversed(range(len(self.best.steps))):
                listed = self.best.steps
                if at < len(listed) and not _orders_events(listed, at):
                    rest = _without_idle_waits(repaired([*listed[:at], *listed[at + 1 :]]))
                    if any(step.starts_epoch for step in rest):
                        self._try(replace(self.best, steps=rest))
            one = [
                replace(step, batches=1) if type(step) is steps.Next else step
                for step in self.best.steps
            ]
            self._try(replace(self.best, steps=one))
        if self.best.dataset.length > Dataset.length:
            self._try(replace(self.best, dataset=replace(self.best.dataset, length=Dataset.length)))
        return self._example

    def _steady(self) -> None:
        """A failure that comes and goes may only be waiting for a full buffer."""
        if self._adopts_if_sure(self.best):
            return
        listed = self.best.steps
        fills = [[*listed[:at], steps.Fill(), *listed[at:]] for at in range(len(listed), 0, -1)]
        for variant in [with_fills(listed), *fills[:4]]:
            if self._adopts_if_sure(replace(self.best, steps=repaired(variant))):
                return
        self._reproducer.is_flaky = self._reproducer.budget.has_time()

    def _keep_only_the_end(self) -> None:
        """After many epochs, mostly the last two or three matter. Each such run is short."""
        listed = self.best.steps
        starts = [
            at for at, step in enumerate(listed) if isinstance(step, steps.Iter | steps.Reset)
        ]
        for start in reversed(starts[1:][-4:] if len(starts) > 3 else []):
            for shorter in (listed[start:], with_fills(listed[start:])):
                if self._adopts_if_sure(replace(self.best, steps=repaired(shorter))):
                    return

    def _adopts_if_sure(self, scenario: Scenario) -> bool:
        return self._adopts(scenario, self._reproducer.always_shows(scenario))

    def _adopts(self, scenario: Scenario, found: Occurrence | None) -> bool:
        if found:
            self.best, self._example = scenario, found
        return found is not None

    def _try(self, candidate: Scenario) -> bool:
        listed = repaired(candidate.steps)
        if self._keeps_waits and candidate.has(steps.Delay):
            listed = with_fills(listed)
        if candidate.has(steps.Delay) and _wakes_before_delay(listed) < min(
            1, _wakes_before_delay(self.best.steps)
        ):
            return False  # The thread would be caught as it starts, in a race with the consumer.
        candidate = replace(candidate, steps=listed)
        if (
            _is_no_smaller(candidate, self.best)
            or repr(candidate) in self._rejected
            or candidate.contradiction()
            or not self._reproducer.budget.has_time()
        ):
            return False
        # Without a wait or a delay, a sure failure can become a likely one.
        is_at_risk = self.best.has(steps.Delay) or _count_fills(candidate) < _count_fills(self.best)
        if is_at_risk and not self._reproducer.is_flaky:
            accepted = self._adopts_if_sure(candidate)
        else:
            accepted = self._adopts(candidate, self._reproducer.shows(candidate))
        if not accepted:
            self._rejected.add(repr(candidate))
        return accepted

    def _delete_steps(self) -> None:
        size = max(1, len(self.best.steps) // 2)
        while size:
            start = 0
            while start < len(self.best.steps):
                if not self._try(_without(self.best, start, size)):
                    start += size if size > 3 else 1
            size = size // 2 if size > 6 else min(size - 1, 3)


def _is_no_smaller(candidate: Scenario, best: Scenario) -> bool:
    """Repair may put a wait where a step was deleted, so the length alone does not tell."""
    if len(candidate.steps) != len(best.steps):
        return len(candidate.steps) > len(best.steps)
    return candidate == best


def _wakes_before_delay(listed: Sequence[steps.Step]) -> int:
    before = itertools.takewhile(lambda step: not isinstance(step, steps.Delay), listed)
    return sum(isinstance(step, steps.Next) for step in before)


def _orders_events(listed: Sequence[steps.Step], at: int) -> bool:
    """Without a wait, or an epoch's first read, a sure failure may become a race."""
    earlier = [step for step in listed[:at] if isinstance(step, steps.IteratorStep)]
    is_first_read = isinstance(listed[at], steps.Next | steps.Finish) and earlier[-1].starts_epoch
    return is_first_read or isinstance(listed[at], steps.Fill | steps.Hold)


def _without_idle_waits(listed: Sequence[steps.Step]) -> list[steps.Step]:
    """A wait has nothing to wait for at the start, or straight after another."""
    pairs = itertools.pairwise([steps.Fill(), *listed])
    return [step for before, step in pairs if not before == step == steps.Fill()]


def _count_fills(scenario: Scenario) -> int:
    return list(scenario.steps).count(steps.Fill())


def _without(scenario: Scenario, start: int, size: int) -> Scenario:
    """The last wait stays: it is cheap to read, and may be all that makes the failure sure."""
    listed = scenario.steps
    waits = [at for at, step in enumerate(listed) if isinstance(step, steps.Fill)]
    kept = [
        step for at, step in enumerate(listed) if not start <= at < start + size or at in waits[-1:]
    ]
    if kept[:1] == [steps.Fill()]:
        del kept[0]
    return replace(scenario, steps=kept)


def with_fills(listed: Sequence[steps.Step]) -> list[steps.Step]:
    """Let the background catch up after each step that sets it going."""
    filled: list[steps.Step] = []
    for step, following in itertools.zip_longest(listed, listed[1:]):
        filled.append(step)
        if isinstance(step, steps.Iter | steps.Reset | steps.Next) and following != steps.Fill():
            filled.append(steps.Fill())
    return filled


def _plainer_settings(scenario: Scenario) -> Iterator[Scenario]:
    if scenario.leak_check:
        yield replace(scenario, leak_check=False)
    for part in ("dataset", "options"):
        settings = getattr(scenario, part)
        for plainer in _plainer(settings):
            yield replace(scenario, **{part: plainer})


def _plainer_steps(scenario: Scenario) -> Iterator[Scenario]:
    listed = scenario.steps
    for at, step in enumerate(listed):
        for plainer in (
            [replace(step, collects=False)] if isinstance(step, steps.Delay) else _plainer(step)
        ):
            yield replace(scenario, steps=[*listed[:at], plainer, *listed[at + 1 :]])


def _plainer(settings: Any) -> Iterator[Any]:
    """Try nearly all fields at their defaults, then each one alone, then smaller counts."""
    changed = non_defaults(settings)
    defaults = {field.name: field.default for field in dataclasses.fields(settings)}
    if len(changed) > 2:
        yield replace(
            settings,
            **{
                name: defaults[name]
                for name in changed
                if name not in ("kind", "length", "num_workers")
            },
        )
    for name in changed:
        if name != "length" or changed[name] > defaults[name]:
            yield replace(settings, **{name: defaults[name]})
    for name in ("num_workers", "batches"):
        if changed.get(name, 0) > 1:
            yield replace(settings, **{name: 1})
            yield replace(settings, **{name: max(1, changed[name] // 2)})
