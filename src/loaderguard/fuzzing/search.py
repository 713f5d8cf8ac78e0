"""One seeded search: play scenarios, and shrink and confirm each new failure."""

import contextlib
import functools
import itertools
import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace

from .. import steps
from ..files.baseline import Baseline
from ..findings import Kind, Result
from ..judge.grouping import Group, Pattern
from ..judge.history import History
from ..judge.occurrences import Occurrence, occurrences_in
from ..judge.titles import title_of
from ..render.scripts import NoScriptError
from ..run.guard import Guard
from ..run.supervisor import Mode
from ..scenario import Scenario
from ..triage.inheritance import Frameworks
from ..triage.inspector import Inspector
from ..triage.script_writer import first_that_shows, plans_for, script_of
from ..triage.shrink import Shrinker
from ..triage.study import study
from .coverage import orderings
from .failures import REGRESSION, Failure
from .messages import Found, Progress, Send
from .races import RaceExplorer, steadier
from .shared_failures import SharedFailures
from .steering import Steering

_RACE_SHARE = 0.3
_SHRINK_SECONDS = 40.0
_OVERTIME_SECONDS = 15.0
"""This allows for shrinking what was found just before the budget ran out."""
_CONFIRM_SECONDS = 4.0
_STEADYING_TRIES = 30
_MOST_CAUSES_OF_A_SYMPTOM = 4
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
        baseline: Baseline | None = None,
    ) -> None:
        self._baseline = baseline or Baseline()
        self._inspector = Inspector()
        self._seen: list[Pattern] = []
        self._shrunk: dict[str, str] = {}
        """The symptom of each failure that any search has shrunk, by the failure's name."""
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
        for occurrence in occurrences_in([result])[:1]:
            if not any(each.covers(occurrence) for each in self._seen):
                self._follow_up(occurrence)
        if time.monotonic() - self._last_sent >= _PROGRESS_SECONDS:
            for failure in self._shared.unread():
                self._remember(failure)
            self._send_progress()

    def _follow_up(self, occurrence: Occurrence) -> None:
        """One symptom may have several causes, so it is shrunk again if none so far covers it."""
        symptom = occurrence.symptoms[0]
        earlier = sum(each == symptom for each in self._shrunk.values())
        excuse = self._baseline.excuse_for(occurrence)
        first = Failure.of(occurrence, excuse.reason if excuse else earlier)
        if first.name not in self._shrunk:
            self._steering.remember(first.name, first.occurrence)
        if excuse:
            self._seen.append(Pattern(occurrence.symptoms, occurrence.conditions))
            self._send(Found(first))
        elif earlier < _MOST_CAUSES_OF_A_SYMPTOM and self._shared.claim(first.claim):
            # Shrinking may slip to another cause, and this one must not then be shrunk for ever.
            self._seen.append(Pattern(occurrence.symptoms, occurrence.conditions))
            self._shrink_and_confirm(first)

    def _remember(self, failure: Failure) -> None:
        self._shrunk[failure.name] = failure.occurrence.symptoms[0]
        self._seen.append(Group([failure.occurrence]).pattern)
        self._steering.remember(failure.name, failure.occurrence)

    def _send_progress(self) -> None:
        covered = {group: sorted(found) for group, found in self._covered.items()}
        self._send(Progress(dict(self._counts), covered))
        self._counts.clear()
        self._covered.clear()
        self._last_sent = time.monotonic()

    def _shrink_and_confirm(self, first: Failure) -> None:
        self._send_progress()
        # It is kept even if the campaign is interrupted now.
        self._send(Found(self._with_script(first, tries=False)))
        steady = self._steadied(first) if first.result.scenario.has(steps.Delay) else None
        failure = self._confirmed(first, self._smallest(steady or first))
        if not failure.reproduced and time.monotonic() < self._end + _OVERTIME_SECONDS:
            failure = self._confirmed(first, first.result.scenario)
        if failure.reproduced < failure.tries and (steady := self._steadied(failure)):
            failure = max(
                failure,
                self._confirmed(first, self._smallest(steady)),
                key=lambda each: each.quality,
            )
        learned = study(Group([failure.occurrence]), self._guard, self._allowance(), trims=False)
        failure = replace(failure, conditions=learned.conditions, needs=learned.needs)
        self._remember(failure)
        self._shared.publish(failure)
        self._send(Found(failure := self._with_script(failure, tries=False)))
        with contextlib.closing(Frameworks(self._inspector, threading.Event())) as frameworks:
            inherited = frameworks.has_it_too(failure.occurrence, self._guard)
        self._send(Found(self._with_script(replace(failure, inherited=inherited), tries=True)))

    def _with_script(self, failure: Failure, *, tries: bool) -> Failure:
        example = failure.occurrence
        plans = plans_for(example, [], self._guard, self._inspector)
        with contextlib.suppress(NoScriptError):
            plan, shows = first_that_shows(plans, threading.Event()) if tries else (plans[0], None)
            title = title_of(example, [], example.triggers | failure.needs)
            return replace(failure, script=script_of(plan, title, shows))
        return failure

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
                if again := failure.occurrence.again_in(result):
                    return failure.as_in(again)
        return None

    def _allowance(self) -> Callable[[], bool]:
        stop = min(time.monotonic() + _SHRINK_SECONDS, self._end + _OVERTIME_SECONDS)
        return lambda: time.monotonic() < stop

    def _shows(self, failure: Failure, scenario: Scenario) -> bool:
        is_slow = failure.result.findings[0].kind in (Kind.HANG, Kind.STALL, Kind.SPIN)
        result = self._guard.judge(
            scenario, REGRESSION, Mode.STOP_AT_FIRST_STALL if is_slow else Mode.FULL
        )
        return failure.occurrence.again_in(result) is not None

    def _smallest(self, failure: Failure) -> Scenario:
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
                again = first.occurrence.again_in(result)
                if again and again.finding.kind is first.occurrence.finding.kind:
                    failure, reproduced = first.as_in(again), reproduced + 1
        return replace(failure, reproduced=reproduced, tries=tries)
