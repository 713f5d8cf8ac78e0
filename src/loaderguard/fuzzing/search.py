"""One seeded search: play scenarios, and shrink and confirm each new failure."""

import functools
import itertools
import random
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from .. import steps
from ..findings import Kind, Result
from ..guard import Guard
from ..history import History
from ..identity import Identity
from ..scenario import Scenario
from ..scripts import script_fails
from ..supervisor import Manner
from .coverage import orderings
from .failures import REGRESSION, Failure
from .noticeboard import Noticeboard
from .races import RaceExplorer, steadier
from .shrink import Shrinker
from .steering import Steering

_RACE_SHARE = 0.3
_SHRINK_SECONDS = 40.0
_OVERTIME_SECONDS = 15.0
"""For shrinking what was found just before the budget ran out."""
_CONFIRM_SECONDS = 4.0
_STEADYING_TRIES = 30
_NEWS_SECONDS = 0.5

Tell = Callable[[dict[str, Any]], None]


def search_seed(campaign_seed: int, number: int) -> int:
    return campaign_seed * 1009 + number


class Search:
    def __init__(
        self, guard: Guard, seed: int, seconds: float, tell: Tell, board: Noticeboard | None = None
    ) -> None:
        """`tell` is given news, as JSON: counts and orderings since the last, and any failure."""
        self._guard = guard
        self._tell = tell
        self._board = board or Noticeboard()
        self._steering = Steering(random.Random(seed))
        self._races = RaceExplorer(random.Random(seed))
        self._end = time.monotonic() + seconds
        self._last_news = time.monotonic()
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
        self._send_news()

    def _explore_races(self, scenario: Scenario) -> None:
        scenario = self._races.base_from(scenario)
        self._race_plays += 1
        if not self._steering.allows(scenario):
            return
        result, profile = self._guard.play(scenario, REGRESSION, Manner.PROFILED)
        self._take_in(result)
        for variation in [] if result.findings else self._races.variations(scenario, profile):
            if time.monotonic() < self._end:
                self._race_plays += 1
                self._consider(variation)

    def _consider(self, scenario: Scenario) -> None:
        if self._steering.allows(scenario):
            self._take_in(self._guard.judge(scenario, REGRESSION))
        else:
            self._counts["steered_away"] += 1

    def _take_in(self, result: Result) -> None:
        self._plays += 1
        self._counts[result.verdict.value] += 1
        for group, found in orderings(result.scenario).items():
            self._covered.setdefault(group, set()).update(found)
        self._steering.learn(result)
        # Only the first finding: a later one may be its consequence.
        for finding in result.findings[:1]:
            identity = Identity.of(finding, result)
            if not self._steering.knows(identity):
                self._steering.remember(identity, result.scenario)
                if self._board.claim(identity):
                    self._pursue(Failure.of(result, finding))
        if time.monotonic() - self._last_news >= _NEWS_SECONDS:
            for failure in self._board.new_posts():
                self._steering.remember(failure.identity, failure.result.scenario)
            self._send_news()

    def _send_news(self, failure: Failure | None = None) -> None:
        covered = {group: sorted(found) for group, found in self._covered.items()}
        self._tell(
            {
                "counts": dict(self._counts),
                "covered": covered,
                "failure": failure and failure.to_json(),
            }
        )
        self._counts.clear()
        self._covered.clear()
        self._last_news = time.monotonic()

    def _pursue(self, first: Failure) -> None:
        self._send_news(first)  # kept even if the campaign is interrupted now
        steady = self._steadied(first) if first.result.scenario.has(steps.Delay) else None
        failure = self._confirmed(first, self._shrunk(steady or first))
        if not failure.reproduced and time.monotonic() < self._end + _OVERTIME_SECONDS:
            failure = self._confirmed(first, first.result.scenario)
        if failure.reproduced < failure.tries and (steady := self._steadied(failure)):
            failure = max(
                failure, self._confirmed(first, self._shrunk(steady)), key=lambda each: each.merit
            )
        self._steering.remember(first.identity, failure.result.scenario)
        self._board.post(failure)
        self._send_news(failure)
        self._send_news(replace(failure, script_fails=script_fails(failure.result, self._guard)))

    def _steadied(self, failure: Failure) -> Failure | None:
        """The same failure, with a delay that shows it five times running."""

        def profile(scenario: Scenario) -> History:
            return self._guard.play(scenario, REGRESSION, Manner.PROFILED)[1]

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
        hasty = failure.identity.kind in (Kind.HANG, Kind.STALL)
        result = self._guard.judge(scenario, REGRESSION, Manner.HASTY if hasty else Manner.THOROUGH)
        return failure.identity.find_in(result, hasty=hasty) is not None

    def _shrunk(self, failure: Failure) -> Scenario:
        fails = functools.partial(self._shows, failure)
        shrinker = Shrinker(failure.result.scenario, fails, self._allowance())
        return shrinker.shrink(failure.result.findings[0].step)

    def _confirmed(self, first: Failure, scenario: Scenario) -> Failure:
        """Five tries; fewer where one takes long and the failure has shown."""
        failure, reproduced, tries = first, 0, 0
        stop = time.monotonic() + _CONFIRM_SECONDS
        with Guard(self._guard.target, self._guard.capabilities, fresh=True) as fresh:
            while tries < 5 and (time.monotonic() < stop or (not reproduced and tries < 3)):
                result = fresh.judge(scenario, REGRESSION)
                tries += 1
                if finding := first.identity.find_in(result):
                    failure, reproduced = Failure.of(result, finding), reproduced + 1
        return replace(failure, reproduced=reproduced, tries=tries)
