"""From a run's results to its bugs: it decides which failures to investigate, and in what order.

Shrinking may show that two groups are one bug, so groups with a symptom in common take turns.
A known bug is run again only on request. So a green run pays nothing, and meets nothing new.
"""

import contextlib
import queue
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Self

from ..core.conditions import Condition
from ..files.baseline import Baseline
from ..files.bug import Bug
from ..findings import Kind, Result, Verdict
from ..judge.grouping import Group, group, harm_of
from ..judge.occurrences import Occurrence, occurrences_in
from ..regression import Regression
from ..run.session import Session
from .bugs import best_study, bugs_of
from .investigator import Investigator, with_script
from .masking import Masked, look_behind
from .reproducer import RUNS_TO_RULE_OUT, Budget
from .study import VARIATION, Study

_NOT_STUDIED = "It had not been shrunk when this was written, and may not have been confirmed."
_QUICK_RUN_SECONDS = 2.0


class Triage:
    def __init__(self, session: Session, jobs: int, *, scripts: bool, known: bool = False) -> None:
        """Unless it is given time to shrink, it only groups and writes scripts.

        With `known`, it also investigates the bugs that the baseline has.
        """
        self._studies_known = known
        self.investigator = Investigator(session, scripts=scripts)
        self._session = session
        self._budget: Budget | None = None
        self._idle_sessions: queue.SimpleQueue[Session] = queue.SimpleQueue()
        self._pool = ThreadPoolExecutor(jobs, "triage")
        self._studies: dict[object, Future[Study]] = {}
        self._script_checks: dict[Occurrence, Future[Study]] = {}
        self._others: list[Occurrence] = []
        """The confirmed failures that shrinking has met."""
        self._others_tried: set[object] = set()
        self._others_left: list[Occurrence] = []
        """The failures that shrinking has met, and that there was no time to confirm."""

    def shrink_for(self, seconds: float) -> None:
        self._budget = Budget(seconds)

    def first_sight(self, found: Group) -> Future[Study | None]:
        """Confirms and identifies the failure of one result, or gives None if it was false."""

        def identified() -> Study | None:
            if self._budget is not None:  # The scenarios are over, and every bug is taken in turn.
                return None
            with self._borrowed_session() as session:
                return self.investigator.identify(found, session)

        def confirmed() -> Study | None:
            result = found.example.result
            with contextlib.suppress(Exception):  # The full study meets it again, and says so.
                if self.investigator.confirmations.settle([result])[0] is result:
                    return self._pool.submit(identified).result()
            return None

        return self.investigator.background.submit(confirmed)

    def begin(self, results: Sequence[Result], baseline: Baseline) -> bool:
        """Start on the groups that have no study yet, and return whether there were any."""
        failures = self._failures(results)
        new = [found for found in failures if self._studies_known or not baseline.match_for(found)]
        waiting = [
            found
            for found in group(map(self._narrowed, new))
            if self._studies.keys().isdisjoint(one.identity for one in found.occurrences)
        ]
        first_of_symptom = {found.example.keys[0]: found for found in reversed(waiting)}
        for found in sorted(first_of_symptom.values(), key=_turn):
            self._studies[found.example.identity] = self._pool.submit(self._investigate, found)
        return bool(waiting)

    def bugs(
        self, results: Sequence[Result], baseline: Baseline, regressions: Sequence[Regression] = ()
    ) -> list[Bug]:
        while True:
            for future in self._studies.values():
                future.result()
            if not (self.begin(results, baseline) or self._confirm_others(results, baseline)):
                break
        found = self._grouped(results, baseline, regressions)
        for script_check in [self._script_check_of(study) for _, study in found if study]:
            script_check.result()
        return [self._with_script(bug, study) if study else bug for bug, study in found]

    def look_behind(self, masked: Sequence[Masked]) -> list[Result | None]:
        def run(one: Masked) -> Result | None:
            with self._borrowed_session() as session:
                return look_behind(one, session)

        return list(self._pool.map(run, masked))

    def shown_again(self, results: Sequence[Result]) -> list[Result]:
        """For each result, the first of a few more runs that fails, or else the result itself."""

        def run(result: Result) -> Result:
            with self._borrowed_session() as session:
                runs = (
                    session.judge(result.scenario, result.regression)
                    for _ in range(RUNS_TO_RULE_OUT)
                )
                return next((again for again in runs if again.findings), result)

        return list(self._pool.map(run, results))

    def bugs_so_far(
        self, results: Sequence[Result], baseline: Baseline, regressions: Sequence[Regression] = ()
    ) -> list[Bug]:
        """The bugs as far as they have been studied. This waits for nothing, even once closed."""
        bugs = []
        for bug, study in self._grouped(results, baseline, regressions):
            if study:
                bug = self._with_script(bug, study)
            elif bug.known is None:
                bug = replace(bug, remarks=[*bug.remarks, _NOT_STUDIED])
            bugs.append(bug)
        return bugs

    def _grouped(
        self, results: Sequence[Result], baseline: Baseline, regressions: Sequence[Regression]
    ) -> list[tuple[Bug, Study | None]]:
        studied = {
            self._narrowed(found): self._study_of(found) for found in self._failures(results)
        }
        run_last = sorted(results, key=lambda result: result.verdict.was_run)
        verdicts = {result.scenario_id: result.verdict for result in run_last}
        bugs = bugs_of(studied, baseline, verdicts, regressions)
        return [(bug, best_study(bug.occurrences, studied)) for bug in bugs]

    def _failures(self, results: Sequence[Result]) -> list[Occurrence]:
        return [*_failures_in(results), *self._apart_from(results, self._others)]

    def _apart_from(
        self, results: Sequence[Result], others: Sequence[Occurrence]
    ) -> list[Occurrence]:
        """The failures that belong to no bug of the results, whose ids must not depend on them."""
        if not others:
            return []
        narrowed = {self._narrowed(other): other for other in others}
        groups = group([*map(self._narrowed, _failures_in(results)), *narrowed])
        apart = (found for found in groups if narrowed.keys() >= set(found.occurrences))
        return [narrowed[other] for found in apart for other in found.occurrences]

    def _confirm_others(self, results: Sequence[Result], baseline: Baseline) -> bool:
        """Returns whether shrinking has met a further bug."""
        studies = (future.result() for future in self._studies.values())
        new = (study for study in studies if not baseline.match_for(study.example))
        met = [other for study in new for other in study.others]
        unknown = [other for other in met if not baseline.match_for(other)]
        untried = []
        for found in group([*self._others, *self._apart_from(results, unknown)]):
            identity = found.example.keys[0], found.example.triggers
            if identity not in self._others_tried and set(self._others).isdisjoint(
                found.occurrences
            ):
                self._others_tried.add(identity)
                untried.append(found.example)
        confirmed = list(filter(None, self._pool.map(self._confirm_other, untried)))
        self._others += confirmed
        return bool(confirmed)

    def _confirm_other(self, other: Occurrence) -> Occurrence | None:
        is_slow = other.result.seconds > _QUICK_RUN_SECONDS
        if is_slow and self._budget and not self._budget.has_time():
            self._others_left.append(other)  # Its study would take many such runs.
            return None
        marked = replace(other, result=replace(other.result, regression=VARIATION))
        with self._borrowed_session() as session:
            return self.investigator.confirm_other(marked, session)

    def _study_of(self, occurrence: Occurrence) -> Study | None:
        return _result_of(self._studies.get(occurrence.identity))

    def _narrowed(self, occurrence: Occurrence) -> Occurrence:
        done = self._study_of(occurrence)
        return occurrence if done is None else replace(occurrence, conditions=done.conditions)

    def _investigate(self, found: Group) -> Study:
        with self._borrowed_session() as session:
            study = self.investigator.investigate(found, session, self._budget)
        if _sleeps(found):
            self._script_check_of(study)
        return study

    def _script_check_of(self, study: Study) -> Future[Study]:
        if study.example not in self._script_checks:
            script_check = self.investigator.background.submit(self.investigator.try_script, study)
            self._script_checks[study.example] = script_check
        return self._script_checks[study.example]

    def _with_script(self, bug: Bug, study: Study) -> Bug:
        checked = _result_of(self._script_checks.get(study.example)) or study
        study = with_script(checked, bug.title)
        left = {other.identity for other in self._others_left}
        unconfirmed = (
            f"Shrinking met another failure, with no time to confirm it: {other.finding.message}"
            for other in study.others
            if other.identity in left
        )
        remarks = list(dict.fromkeys([*bug.remarks, *study.remarks, *unconfirmed]))
        return replace(
            bug, script_text=study.script, script_shows=study.script_shows, remarks=remarks
        )

    @contextlib.contextmanager
    def _borrowed_session(self) -> Iterator[Session]:
        try:
            session = self._idle_sessions.get_nowait()
        except queue.Empty:
            session = self._session.another(self.investigator.cancelled)
        try:
            yield session
        finally:
            self._idle_sessions.put(session)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.investigator.close([self._pool])
        while not self._idle_sessions.empty():
            self._idle_sessions.get().close()


def _result_of(future: Future[Study] | None) -> Study | None:
    """None if it is not done, or was called off."""
    if future and future.done() and not future.cancelled() and not future.exception():
        return future.result()
    return None


def _turn(found: Group) -> tuple[object, ...]:
    """A spawned worker imports the framework in each run, so such a study is the longest."""
    is_forked = Condition.SPAWN not in found.conditions
    return is_forked, not _sleeps(found), harm_of(found.example.finding)


def _sleeps(found: Group) -> bool:
    """Such a script waits out a deadline, so it starts at once. The rest follow the shrinking."""
    return found.example.finding.kind in (Kind.HANG, Kind.ORPHAN, Kind.LEAK)


def _failures_in(results: Sequence[Result]) -> list[Occurrence]:
    failed = (Verdict.FAIL, Verdict.KNOWN)
    return occurrences_in(result for result in results if result.verdict in failed)
