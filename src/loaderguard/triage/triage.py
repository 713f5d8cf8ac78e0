"""From a run's results to its bugs: each new one is shrunk, and its script is tried.

Shrinking may show that two groups are one bug, so groups with a symptom in common take turns.
A bug that the baseline knows is not played again, and so a green run pays nothing.
"""

import contextlib
import queue
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any, Self

from ..core.conditions import Condition
from ..core.errors import TargetError, own_error
from ..files.baseline import Baseline
from ..findings import Kind, Result, Verdict
from ..judge.grouping import Group, group, severity
from ..judge.occurrences import Occurrence, occurrences_in
from ..regression import Regression
from ..render.scripts import NoScriptError, Plan
from ..run.guard import Guard
from .bugs import Cause, causes_of
from .inheritance import Frameworks
from .inspector import Inspector
from .script_writer import first_that_shows, plans_for, script_of
from .study import Study, study
from .suggestion import flag_for

_MOST_SCRIPTS_AT_ONCE = 8
_NOT_STUDIED = "It had not been shrunk when this was written, and may not have been confirmed."

_Key = tuple[int, int, str]


class Triage:
    def __init__(self, guard: Guard, jobs: int, *, scripts: bool) -> None:
        """Unless it is given time to shrink, it only groups and writes scripts."""
        self._stop = 0.0
        self._shrinks = False
        self.writes_scripts = scripts
        self._cancelled = threading.Event()
        self._guard = guard
        self._guards = [guard.another(self._cancelled) for _ in range(jobs)]
        self._idle: queue.LifoQueue[Guard] = queue.LifoQueue()
        for each in self._guards:
            self._idle.put(each)
        self._players = ThreadPoolExecutor(jobs, "triage")
        self._trials = ThreadPoolExecutor(_MOST_SCRIPTS_AT_ONCE, "script")
        self._inspector = Inspector()
        self._frameworks = Frameworks(self._inspector, self._cancelled)
        self._studies: dict[_Key, Future[Study]] = {}
        self._plans: dict[Occurrence, list[Plan]] = {}
        self._scripts: dict[Occurrence, Future[tuple[Plan, bool]]] = {}

    def shrink_for(self, seconds: float) -> None:
        self._stop, self._shrinks = time.monotonic() + seconds, True

    def begin(self, results: Sequence[Result], baseline: Baseline) -> bool:
        """Start on the groups that have no study yet, and return whether there were any."""
        new = [each for each in _failures_in(results) if not baseline.excuse_for(each)]
        groups = group(self._narrowed(each) for each in new)
        waiting = [each for each in groups if self._studies.keys().isdisjoint(_keys_of(each))]
        first_of_symptom = {each.example.keys[0]: each for each in reversed(waiting)}.values()
        for each in sorted(first_of_symptom, key=_turn):
            self._studies[_key(each.example)] = self._players.submit(self._study, each)
        return bool(waiting)

    def causes(
        self, results: Sequence[Result], baseline: Baseline, regressions: Sequence[Regression] = ()
    ) -> list[Cause]:
        while True:
            for future in self._studies.values():
                future.result()
            if not self.begin(results, baseline):
                break
        causes = self._grouped(results, baseline, regressions)
        for cause in causes:
            self._start_trial(cause.study.example)
        return [self._with_script(cause) for cause in causes]

    def causes_so_far(
        self, results: Sequence[Result], baseline: Baseline, regressions: Sequence[Regression] = ()
    ) -> list[Cause]:
        """The bugs as far as they have been studied. This waits for nothing, even once closed."""
        studies = [future.result() for future in self._studies.values() if _is_done(future)]
        causes = []
        for cause in self._grouped(results, baseline, regressions):
            if cause.known is None and all(cause.study is not done for done in studies):
                cause = replace(cause, study=replace(cause.study, remarks=(_NOT_STUDIED,)))
            has_script = _is_done(self._scripts.get(cause.study.example))
            causes.append(self._with_script(cause) if has_script else cause)
        return causes

    def _grouped(
        self, results: Sequence[Result], baseline: Baseline, regressions: Sequence[Regression]
    ) -> list[Cause]:
        studied = {self._narrowed(found): self._study_of(found) for found in _failures_in(results)}
        played_last = sorted(results, key=lambda result: result.verdict.was_played)
        verdicts = {result.scenario_id: result.verdict for result in played_last}
        return causes_of(studied, baseline, verdicts, regressions)

    def _study_of(self, occurrence: Occurrence) -> Study | None:
        future = self._studies.get(_key(occurrence))
        return future.result() if future and _is_done(future) else None

    def _narrowed(self, occurrence: Occurrence) -> Occurrence:
        done = self._study_of(occurrence)
        return occurrence if done is None else replace(occurrence, conditions=done.conditions)

    def _study(self, found: Group) -> Study:
        learned = Study.without_a_play(found.example)
        try:
            with self._borrowed_guard() as guard:
                if self._shrinks:
                    learned = study(found, guard, self._has_time, trims=True)
                    is_inherited = self._frameworks.has_it_too(learned.example, guard)
                    flag = flag_for(learned.example, guard)
                    learned = replace(learned, inherited=is_inherited, flag=flag)
                if self.writes_scripts:
                    example = learned.example
                    self._plans[example] = plans_for(
                        example, found.occurrences, guard, self._inspector
                    )
            if _sleeps(found):
                self._start_trial(learned.example)
        except TargetError as error:  # The results stand, though the target has gone since.
            return replace(learned, remarks=(f"It could not be played again: {error}",))
        except Exception as error:
            return replace(learned, remarks=(f"Its study is incomplete: {own_error(error)}",))
        return learned

    def _start_trial(self, example: Occurrence) -> None:
        if plans := self._plans.pop(example, None):
            self._scripts[example] = self._trials.submit(first_that_shows, plans, self._cancelled)

    def _has_time(self) -> bool:
        return time.monotonic() < self._stop

    @contextlib.contextmanager
    def _borrowed_guard(self) -> Iterator[Guard]:
        guard = self._idle.get()
        try:
            yield guard
        finally:
            self._idle.put(guard)

    def _with_script(self, cause: Cause) -> Cause:
        if (trial := self._scripts.get(cause.study.example)) is None:
            return cause
        try:
            plan, shows = trial.result()
            script = script_of(plan, cause.title, shows)
        except Exception as error:
            why = error if isinstance(error, NoScriptError) else own_error(error)
            remarks = (*cause.study.remarks, f"It has no script, as {why}.")
            return replace(cause, study=replace(cause.study, remarks=remarks))
        return replace(cause, study=replace(cause.study, script=script))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._cancelled.set()
        for pool in (self._players, self._trials):
            pool.shutdown(cancel_futures=True)
        self._frameworks.close()
        for guard in self._guards:
            guard.close()


def _is_done(future: Future[Any] | None) -> bool:
    """Whether it has a result, which one that was called off has not."""
    return bool(future and future.done() and not future.cancelled() and not future.exception())


def _turn(found: Group) -> tuple[object, ...]:
    """A spawned worker imports the framework in each play, so such a study is the longest."""
    return Condition.SPAWN not in found.conditions, not _sleeps(found), severity(found.example)


def _sleeps(found: Group) -> bool:
    """Such a script waits out a deadline, so it starts at once. The rest follow the shrinking."""
    return found.example.finding.kind in (Kind.HANG, Kind.ORPHAN, Kind.LEAK)


def _failures_in(results: Sequence[Result]) -> list[Occurrence]:
    return occurrences_in(each for each in results if each.verdict in (Verdict.FAIL, Verdict.KNOWN))


def _key(occurrence: Occurrence) -> _Key:
    """A confirmation may put another result in this one's place, and that is studied afresh."""
    return id(occurrence.finding), occurrence.finding.step, occurrence.symptoms[0]


def _keys_of(found: Group) -> Iterator[_Key]:
    return map(_key, found.occurrences)
