"""Shrinks a failing scenario by deleting steps and simplifying what is left.

Hypothesis's own shrinker assumes that a test always gives the same answer, and needs about ten
times the plays.
"""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from .. import steps
from ..core.fields import non_defaults
from ..scenario import Dataset, Scenario
from ..steps.ordering import repaired

Fails = Callable[[Scenario], bool]
"""Plays once, and says whether the failure showed."""


class Shrinker:
    def __init__(self, scenario: Scenario, fails: Fails, has_time: Callable[[], bool]) -> None:
        self.best = scenario
        self._fails = fails
        self._has_time = has_time
        self._is_flaky = False
        # With a wait after every step, the hits of a delayed line come in a fixed order.
        self._keeps_waits = scenario.has(steps.Delay) and with_fills(scenario.steps) == list(
            scenario.steps
        )
        self._rejected: set[str] = set()

    def shrink(self, failed_step: int) -> Scenario:
        if not self.best.leak_check:
            self._try(replace(self.best, steps=self.best.steps[:failed_step]))
        self._keep_only_the_end()
        self._steady()
        while self._has_time():
            before = self.best
            self._delete_steps()
            for simplifications in (_plainer_settings, _plainer_steps):
                while any(map(self._try, simplifications(self.best))):
                    pass
            if self.best == before:
                break
        return self.best

    def trim(self) -> None:
        """One cheap pass, for a scenario that was written by hand and fails every time.

        The steps of a leak check stay, as they have to repeat.
        """
        if not self.best.has(steps.Census):
            for at in reversed(range(len(self.best.steps))):
                listed = self.best.steps
                if at < len(listed) and not _orders_events(listed, at):
                    rest = _without_idle_waits(repaired([*listed[:at], *listed[at + 1 :]]))
                    if any(each.starts_epoch for each in rest):
                        self._try(replace(self.best, steps=rest))
            one = [replace(e, batches=1) if type(e) is steps.Next else e for e in self.best.steps]
            self._try(replace(self.best, steps=one))
        if self.best.dataset.length > Dataset.length:
            self._try(replace(self.best, dataset=replace(self.best.dataset, length=Dataset.length)))

    def _steady(self) -> None:
        """A failure that comes and goes may only be waiting for a full buffer."""
        if self._always_fails(self.best):
            return
        listed = self.best.steps
        fills = [[*listed[:at], steps.Fill(), *listed[at:]] for at in range(len(listed), 0, -1)]
        for each in [with_fills(listed), *fills[:4]]:
            if self._always_fails(candidate := replace(self.best, steps=repaired(each))):
                self.best = candidate
                return
        self._is_flaky = True

    def _keep_only_the_end(self) -> None:
        """After many epochs, mostly the last two or three matter. Each such play is short."""
        listed = self.best.steps
        starts = [
            at for at, step in enumerate(listed) if isinstance(step, steps.Iter | steps.Reset)
        ]
        for start in reversed(starts[1:][-4:] if len(starts) > 3 else []):
            for each in (listed[start:], with_fills(listed[start:])):
                if self._always_fails(candidate := replace(self.best, steps=repaired(each))):
                    self.best = candidate
                    return

    def _always_fails(self, scenario: Scenario, times: int = 2) -> bool:
        return all(self._has_time() and self._fails(scenario) for _ in range(times))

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
        ):
            return False
        if self._is_flaky:
            accepted = any(self._always_fails(candidate, 1) for _ in range(3))
        else:
            # Without a wait or a delay, a sure failure can become a likely one, so replay more.
            loses_wait = _count_fills(candidate) < _count_fills(self.best)
            times = 6 if self.best.has(steps.Delay) else 3 if loses_wait else 1
            accepted = self._always_fails(candidate, times)
        if accepted:
            self.best = candidate
        else:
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
    earlier = [each for each in listed[:at] if isinstance(each, steps.IteratorStep)]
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
