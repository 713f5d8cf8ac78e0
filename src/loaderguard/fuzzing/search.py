"""One seeded search: play scenarios, and shrink and confirm each new failure."""

import functools
import itertools
import random
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace

from .. import steps
from ..findings import Kind, Result
from ..judge.history import History
from ..judge.identity import Identity
from ..run.guard import Guard
from ..run.script_trial import script_fails
from ..run.supervisor import Mode
from ..scenario import Scenario
from .coverage import orderings
from .failures import REGRESSION, Failure
from .messages import Found, Progress, Send
from .races import RaceExplorer, steadier
from .shared_failures import SharedFailures
from .shrink import Shrinker
from .steering import Steering

_RACE_SHARE = 0.3
_SHRINK_SECONDS = 40.0
_OVERTIME_SECONDS = 15.0
"""This allows for shrinking what was found just before the budget ran out."""
_CONFIRM_SECONDS = 4.0
_STEADYING_TRIES = 30
_PROGRESS_SECONDS = 0.5


def search_seed(campaign_seed: int, number: int) -> int:
    return campaign_seed * 1009 + number


class Search:
    def __init__(
        self,
        guard: Guard,
        seed: int,
        seconds: float,
        send: Send,
        shared: SharedFailures | None = None,
    ) -> None:
        self._guard = guard
        self._send = send
        self._shared = shared or SharedFailures()
        self._steering = Steering(random.Random(seed))
        self._races = RaceExplorer(random.Random(seed))
        self._end = time.monotonic() + seconds
        self._last_sent = time.monotonic()
        self._counts: Counter[str] = Counter()
        self._covered: dict[str, set[str]] = {}
        self._plays = self._race_plays = 0

    def run(self, scenarios: Iterable[Scenario]) -> None:
        for scenario in scenarios:
            if self._plays and time.monotonic() >= self._end:
                break
            if self._races.has_threads and self._race_plays < _RACE_SHARE * self._plays:
                self._explore_races(scenario)
            else:
                self._consider(scenario)
        self._send_progress()

    def _explore_races(self, scenario: Scenario) -> None:
        scenario = self._races.base_from(scenario)
        self._race_plays += 1
        if not self._steering.allows(scenario):
            return
        result, profile = self._guard.play(scenario, REGRESSION, Mode.RECORD_LINES)
        self._learn_from(result)
        for variation in [] if result.findings else self._races.variations(scenario, profile):
            if time.monotonic() < self._end:
                self._race_plays += 1
                self._consider(variation)

    def _consider(self, scenario: Scenario) -> None:
        if self._steering.allows(scenario):
            self._learn_from(self._guard.judge(scenario, REGRESSION))
        else:
            self._counts["steered_away"] += 1

    def _learn_from(self, result: Result) -> None:
        self._plays += 1
        self._counts[result.verdict.value] += 1
        for group, found in orderings(result.scenario).items():
            self._covered.setdefault(group, set()).update(found)
        self._steering.learn(result)
        # Only the first finding counts, because a later one may be its consequence.
        for finding in result.findings[:1]:
            identity = Identity.of(finding, result)
            if not self._steering.knows(identity):
                self._steering.remember(identity, result.scenario)
                if self._shared.claim(identity):
                    self._shrink_and_confirm(Failure.of(result, finding))
        if time.monotonic() - self._last_sent >= _PROGRESS_SECONDS:
            for failure in self._shared.unread():
                self._steering.remember(failure.identity, failure.result.scenario)
            self._send_progress()

    def _send_progress(self) -> None:
        covered = {group: sorted(found) for group, found in self._covered.items()}
        self._send(Progress(dict(self._counts), covered))
        self._counts.clear()
        self._covered.clear()
        self._last_sent = time.monotonic()

    def _shrink_and_confirm(self, first: Failure) -> None:
        self._send_progress()
        self._send(Found(first))  # It is kept even if the campaign is interrupted now.
        steady = self._steadied(first) if first.result.scenario.has(steps.Delay) else None
        failure = self._confirmed(first, self._shrunk(steady or first))
        if not failure.reproduced and time.monotonic() < self._end + _OVERTIME_SECONDS:
            failure = self._confirmed(first, first.result.scenario)
        if failure.reproduced < failure.tries and (steady := self._steadied(failure)):
            failure = max(
                failure, self._confirmed(first, self._shrunk(steady)), key=lambda each: each.quality
            )
        self._steering.remember(first.identity, failure.result.scenario)
        self._shared.publish(failure)
        self._send(Found(failure))
        self._send(Found(replace(failure, script_fails=script_fails(failure.result, self._guard))))

    def _steadied(self, failure: Failure) -> Failure | None:
        """The same failure, with a delay that shows it five times running."""

        def profile(scenario: Scenario) -> History:
            return self._guard.play(scenario, REGRESSION, Mode.RECORD_LINES)[1]

        has_time = self._allowance()
        if not has_time():
            return None
        found = steadier(failure.result.scenario, failure.result.findings[0], profile)
        for scenario in itertools.islice(found, _STEADYING_TRIES):
            if all(has_time() and self._shows(failure, scenario) for _ in range(5)):
                result = self._guard.judge(scenario, REGRESSION)
                if finding := failure.identity.find_in(result):
                    return Failure.of(result, finding)
        return None

    def _allowance(self) -> Callable[[], bool]:
        stop = min(time.monotonic() + _SHRINK_SECONDS, self._end + _OVERTIME_SECONDS)
        return lambda: time.monotonic() < stop

    def _shows(self, failure: Failure, scenario: Scenario) -> bool:
        is_stuck = failure.identity.kind in (Kind.HANG, Kind.STALL)
        is_slow = is_stuck or failure.identity.kind is Kind.SPIN
        result = self._guard.judge(
            scenario, REGRESSION, Mode.STOP_AT_FIRST_STALL if is_slow else Mode.FULL
        )
        return failure.identity.find_in(result, or_stuck=is_stuck) is not None

    def _shrunk(self, failure: Failure) -> Scenario:
        fails = functools.partial(self._shows, failure)
        shrinker = Shrinker(failure.result.scenario, fails, self._allowance())
        return shrinker.shrink(failure.result.findings[0].step)

    def _confirmed(self, first: Failure, scenario: Scenario) -> Failure:
        """Play it five times, or fewer if each play is slow and the failure has shown."""
        failure, reproduced, tries = first, 0, 0
        stop = time.monotonic() + _CONFIRM_SECONDS
        with Guard(
            self._guard.target, self._guard.capabilities, fresh=True, wall_clock=True
        ) as fresh:
            while tries < 5 and (time.monotonic() < stop or (not reproduced and tries < 3)):
                result = fresh.judge(scenario, REGRESSION)
                tries += 1
                if finding := first.identity.find_in(result):
                    failure, reproduced = Failure.of(result, finding), reproduced + 1
        return replace(failure, reproduced=reproduced, tries=tries)
