"""One seeded search: its share of the preemptions, new scenarios, and those of a corpus."""

import contextlib
import itertools
import math
import random
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator

from ..files.baseline import Baseline
from ..findings import Result
from ..judge.grouping import Group, Pattern
from ..judge.occurrences import Occurrence, occurrences_in
from ..run.session import Session
from ..run.supervisor import Mode
from ..scenario import Scenario
from ..sweeps.preemptions import Preemptions
from .choice import Chooser
from .corpus import Corpus, reached_in
from .coverage import orderings
from .failures import REGRESSION, Failure
from .follow_up import FollowUp
from .messages import Found, Message, SearchProgress, Send
from .shared_failures import SharedFailures
from .steering import Steering

_CANDIDATES = 3
_LEAST_TRACED_SHARE = 0.2
_FIRST_PHASE_SHARE, _MOST_FIRST_PHASE_SECONDS = 0.25, 10.0
"""The time in which only preemptions run. After it they get as much as the other scenarios."""
_STORED_FOR_EACH_NEW = 0.5
_SHRINK_SHARE, _LEAST_SHRINK_SECONDS = 0.12, 7.0
"""Extra time for confirming what was found just before the budget ran out."""
_MOST_CAUSES_OF_A_SYMPTOM = 4
_PROGRESS_SECONDS = 0.5


def search_seed(campaign_seed: int, number: int) -> int:
    return campaign_seed * 1009 + number


class Search:
    def __init__(
        self,
        session: Session,
        seed: int,
        seconds: float,
        send: Send,
        shared: SharedFailures | None = None,
        baseline: Baseline | None = None,
        corpus: Corpus | None = None,
        shrink_seconds: float | None = None,
    ) -> None:
        """With no limit of time it runs all that it is given, and the seed fixes the scenarios."""
        self._baseline = baseline or Baseline()
        self._seen: list[Pattern] = []
        self._shrunk: dict[str, str] = {}
        """The symptom of each failure that any search has shrunk, by the failure's name."""
        self._session = session
        self._receiver, self._sending = send, threading.Lock()
        self._shared = shared or SharedFailures()
        self._corpus = corpus
        self._stored = list(corpus.scenarios) if corpus else []
        self._is_timed = seconds < math.inf
        self._chance = random.Random(seed)
        self._steering = Steering(random.Random(seed))
        first_phase = min(_FIRST_PHASE_SHARE * seconds, _MOST_FIRST_PHASE_SECONDS)
        self._first_phase = first_phase if self._is_timed else math.inf
        self._seconds_preempted = self._seconds_drawn = 0.0
        self._end = time.monotonic() + seconds
        shrink_seconds = shrink_seconds or max(_LEAST_SHRINK_SECONDS, _SHRINK_SHARE * seconds)
        self._follow_up = FollowUp(session, self._send, seconds + shrink_seconds)
        self._last_sent = time.monotonic()
        self._counts: Counter[str] = Counter()
        self._covered: dict[str, set[str]] = {}
        self._preempted: Counter[str] = Counter()
        self._listed: Counter[str] = Counter()
        self._chooser = Chooser()
        self._lines: set[str] = set()
        self._runs = self._traces_in_vain = 0

    def run(self, scenarios: Iterable[Scenario], preemptions: Preemptions | None = None) -> None:
        with contextlib.closing(self._follow_up):
            preemptions = preemptions or Preemptions([])
            self._listed.update(preemptions.listed)
            self._preempt_while_due(preemptions)
            for scenario in self._chosen_from(scenarios):
                self._consider(scenario)
                self._consider_a_stored_one()
                self._preempt_while_due(preemptions)
            self._send_progress()
            self._follow_up.finish()

    def _chosen_from(self, scenarios: Iterable[Scenario]) -> Iterator[Scenario]:
        rest, count = iter(scenarios), _CANDIDATES if self._is_timed else 1
        while drawn := list(itertools.islice(rest, count)):
            if self._is_over():
                return
            if scenario := self._chooser.best(filter(self._is_allowed, drawn)):
                yield scenario

    def _is_over(self) -> bool:
        return bool(self._runs) and time.monotonic() >= self._end

    def _is_allowed(self, scenario: Scenario) -> bool:
        is_allowed = self._steering.allows(scenario)
        self._counts["steered_away"] += not is_allowed
        return is_allowed

    def _consider_a_stored_one(self) -> None:
        if self._stored and self._chance.random() < _STORED_FOR_EACH_NEW and not self._is_over():
            scenario = self._stored.pop(self._chance.randrange(len(self._stored)))
            if self._is_runnable(scenario) and self._is_allowed(scenario):
                self._consider(scenario)

    def _is_runnable(self, scenario: Scenario) -> bool:
        return bool(scenario.steps) and not (
            scenario.contradiction() or self._session.capabilities.why_unsupported(scenario)
        )

    def _preempt_while_due(self, cases: Preemptions) -> None:
        share, waiting = max(self._first_phase, self._seconds_drawn), iter(cases)
        while self._seconds_preempted < share and not self._is_over():
            if (case := next(waiting, None)) is None:
                return
            result, history = self._session.run(case.scenario, REGRESSION, case.mode)
            self._seconds_preempted += result.seconds
            result = self._untraced(result)
            self._listed.update(cases.learn(case, result, history))
            self._preempted[case.stage] += 1
            self._cover(reached_in(history))
            # A failure that comes and goes needs all the shrinking that a drawn one gets.
            is_unsteady = bool(result.findings) and not self._untraced(result).findings
            self._learn_from(result, is_drawn=is_unsteady)

    def _consider(self, scenario: Scenario) -> None:
        if self._corpus is None or not self._is_worth_tracing(scenario):
            result = self._session.judge(scenario, REGRESSION, Mode.SHORT_EXIT)
            self._learn_from(result)
        else:
            result, history = self._session.run(scenario, REGRESSION, Mode.RECORD_NEW_LINES)
            self._cover(reached := reached_in(history))
            self._traces_in_vain = (self._traces_in_vain + 1) * (reached["lines"] <= self._lines)
            self._lines |= reached["lines"]
            if not result.findings:
                self._corpus.offer(scenario, set().union(*reached.values()))
            self._learn_from(self._untraced(result))
        self._seconds_drawn += result.seconds

    def _is_worth_tracing(self, scenario: Scenario) -> bool:
        """Tracing nearly doubles the cost of a run, so it gets rarer as it finds less."""
        if scenario.leak_check or scenario.options.world_size > 1:
            return False
        return self._chance.random() < max(_LEAST_TRACED_SHARE, 0.5**self._traces_in_vain)

    def _untraced(self, result: Result) -> Result:
        """Tracing slows a loader and holds its frames, so a new failure has to show without it."""
        if self._new_in(result):
            return self._session.judge(result.scenario, REGRESSION)
        return result

    def _new_in(self, result: Result) -> Occurrence | None:
        # Only the first finding counts, because a later one may be its consequence.
        first = next(iter(occurrences_in([result])), None)
        return (
            None if first is None or any(pattern.covers(first) for pattern in self._seen) else first
        )

    def _learn_from(self, result: Result, *, is_drawn: bool = True) -> None:
        self._runs += 1
        self._counts[result.verdict.value] += 1
        self._cover(orderings(result.scenario))
        self._steering.learn(result)
        self._chooser.learn(result)
        for failure in self._shared.unread():
            self._remember(failure)
        if occurrence := self._new_in(result):
            self._examine(occurrence, is_drawn=is_drawn)
        if time.monotonic() - self._last_sent >= _PROGRESS_SECONDS:
            self._send_progress()

    def _cover(self, covered: dict[str, set[str]]) -> None:
        for group, found in covered.items():
            self._covered.setdefault(group, set()).update(found)

    def _examine(self, occurrence: Occurrence, *, is_drawn: bool) -> None:
        """One symptom may have several causes, so it is shrunk again if none so far covers it."""
        symptom = occurrence.symptoms[0]
        earlier = sum(shrunk == symptom for shrunk in self._shrunk.values())
        match = self._baseline.match_for(occurrence)
        first = Failure.of(occurrence, match.reason if match else earlier)
        if first.name not in self._shrunk:
            self._steering.remember(first.name, first.occurrence)
        if match:
            self._seen.append(Pattern(occurrence.symptoms, occurrence.conditions))
            self._send(Found(first))
        elif earlier < _MOST_CAUSES_OF_A_SYMPTOM and self._shared.claim(first.claim):
            # Shrinking may slip to another cause, and this one must not then be shrunk for ever.
            self._seen.append(Pattern(occurrence.symptoms, occurrence.conditions))
            self._send_progress()
            failure = self._follow_up.begin(first, is_drawn=is_drawn)
            self._remember(failure)
            self._shared.publish(failure)
            self._look_again_at(failure.study.others)

    def _look_again_at(self, others: Iterable[Occurrence]) -> None:
        """A failure that shrinking has met is followed up like any other, if it shows again."""
        for other in {other.keys[0]: other for other in others}.values():
            if self._follow_up.budget.has_time() and self._new_in(other.result):
                self._learn_from(self._session.judge(other.result.scenario, REGRESSION))

    def _remember(self, failure: Failure) -> None:
        self._shrunk[failure.name] = failure.occurrence.symptoms[0]
        self._seen.append(Group([failure.occurrence]).pattern)
        self._steering.remember(failure.name, failure.occurrence)

    def _send_progress(self) -> None:
        covered = {group: sorted(found) for group, found in self._covered.items()}
        self._send(
            SearchProgress(dict(self._counts), covered, {**self._preempted}, {**self._listed})
        )
        for counter in (self._counts, self._preempted, self._listed):
            counter.clear()
        self._covered.clear()
        self._last_sent = time.monotonic()

    def _send(self, message: Message) -> None:
        with self._sending:
            self._receiver(message)
