"""One seeded search: play scenarios, and shrink and confirm each new failure."""

import random
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from .. import steps
from ..findings import Kind, Result
from ..guard import Guard
from ..scenario import Scenario
from ..supervisor import Manner
from .coverage import orderings
from .failures import REGRESSION, Failure, Identity
from .races import RaceExplorer
from .script import script_fails
from .shrink import Shrinker, with_fills
from .steering import Steering

_RACE_SHARE = 0.3
_LONGEST_RACE_BASE = 9
_SHRINK_SECONDS = 40.0
_OVERTIME_SECONDS = 15.0
"""For shrinking what was found just before the budget ran out."""
_CONFIRM_SECONDS = 4.0
_NEWS_SECONDS = 0.5

Tell = Callable[[dict[str, Any]], None]


class Search:
    def __init__(self, guard: Guard, seed: int, seconds: float, tell: Tell) -> None:
        """`tell` is given news, as JSON: counts and orderings since the last, and any failure."""
        self._guard = guard
        self._tell = tell
        self._steering = Steering(random.Random(seed))
        self._races = RaceExplorer(random.Random(seed))
        self._end = time.monotonic() + seconds
        self._last_news = time.monotonic()
        self._counts: Counter[str] = Counter()
        self._covered: dict[str, set[str]] = {}
        self._plays = self._race_plays = 0

    def run(self, scenarios: Iterable[Scenario]) -> None:
        for scenario in scenarios:
            if time.monotonic() >= self._end:
                break
            if self._race_plays < _RACE_SHARE * self._plays and _suits_races(scenario):
                self._explore_races(scenario)
            else:
                self._consider(scenario)
        self._send_news()

    def _explore_races(self, scenario: Scenario) -> None:
        # With the waits, threads are caught on their way to blocking; without, in full flight.
        if self._race_plays % 3 < 2:
            scenario = replace(scenario, steps=with_fills(scenario.steps))
        self._race_plays += 1
        if not self._steering.allows(scenario):
            return
        result, profile = self._guard.play(scenario, REGRESSION, Manner.PROFILED)
        self._take_in(result)
        for variation in [] if result.findings else self._races.variations(profile):
            if time.monotonic() < self._end:
                self._race_plays += 1
                self._consider(replace(variation, dataset=scenario.dataset))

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
            if Identity.of(finding, result) not in self._steering:
                self._pursue(Failure.of(result, finding))
        if time.monotonic() - self._last_news >= _NEWS_SECONDS:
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
        smallest = self._shrunk(first)
        failure = self._confirmed(first, smallest)
        if not failure.reproduced and smallest != first.result.scenario:
            failure = self._confirmed(first, first.result.scenario)
        self._steering.remember(first.identity, failure.result.scenario)
        self._send_news(failure)
        self._send_news(replace(failure, script_fails=script_fails(failure.result, self._guard)))

    def _shrunk(self, failure: Failure) -> Scenario:
        finding = failure.result.findings[0]
        hasty = finding.kind in (Kind.HANG, Kind.STALL)
        stop = min(time.monotonic() + _SHRINK_SECONDS, self._end + _OVERTIME_SECONDS)

        def fails(scenario: Scenario) -> bool:
            result = self._guard.judge(
                scenario, REGRESSION, Manner.HASTY if hasty else Manner.THOROUGH
            )
            return failure.identity.find_in(result, hasty=hasty) is not None

        return Shrinker(failure.result.scenario, fails, lambda: time.monotonic() < stop).shrink(
            finding.step
        )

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


def _suits_races(scenario: Scenario) -> bool:
    """Short and quick, since it is played a dozen times."""
    dataset = scenario.dataset
    slow_steps = steps.Pause | steps.KillWorker | steps.Signal | steps.Hold
    return (
        len(scenario.steps) <= _LONGEST_RACE_BASE
        and not scenario.leak_check
        and scenario.options.multiprocessing_context == "default"
        and 0 < dataset.length <= 200
        and not any(isinstance(step, slow_steps) for step in scenario.steps)
    )
