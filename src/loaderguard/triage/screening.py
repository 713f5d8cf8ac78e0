"""Runs a sweep's cases many to a process, and a few of those that fail again, each alone.

Only a run alone is evidence. From there on, a case is a scenario like any other.
"""

import math
import os
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter

from ..core.conditions import Role
from ..files.sweep_count import SweepCount
from ..findings import Result, Verdict
from ..judge.conditions import with_equivalents, with_role
from ..judge.grouping import Group, group
from ..judge.occurrences import occurrences_in
from ..run.case_reader import can_share_a_process
from ..run.session import Session
from ..scenario import Scenario

_MOST_SECONDS = 60.0
_CASES_IN_A_PROCESS = 200
_MOST_STUCK = 10
_MOST_TRIES = 3
_MOST_EXAMPLES = 4
_RUNS_TO_BE_STEADY = 3


def time_limit() -> float:
    """The limit is for a slow loader. A busy machine must not cost a quick one its cases."""
    return round(_MOST_SECONDS * max(1.0, os.getloadavg()[0] / (os.cpu_count() or 1)))


class Screening:
    def __init__(
        self,
        name: str,
        session: Session,
        judge_alone: Callable[[Scenario, str], Result],
        seconds: float = math.inf,
    ) -> None:
        self._name, self._session, self._judge_alone = name, session, judge_alone
        self._started = time.monotonic()
        self._seconds = seconds
        self._screened: list[Result] = []
        self._alone: dict[str, Result | None] = {}
        self._not_run = 0
        self._why_not_run: str | None = None

    @property
    def with_facts(self) -> list[Result]:
        return [result for result in self._screened if result.facts]

    def run_alone(self, case: Scenario) -> Result | None:
        """None for a new failure that comes and goes. No gate orders a case's races."""
        if case.name not in self._alone:
            runs = [self._judge_alone(case, self._name)]
            while runs[-1].verdict is Verdict.FAIL and len(runs) < _RUNS_TO_BE_STEADY:
                runs.append(self._judge_alone(case, self._name))
            self._alone[case.name] = _steady_among(runs)
        return self._alone[case.name]

    def run(self, cases: Sequence[Scenario]) -> None:
        """A hang or a crash costs a process. After several, the cases like them are given up."""
        for case in cases:
            if not can_share_a_process(case):
                unsteady = Result(self._name, case, Verdict.INCONCLUSIVE)
                self._screened.append(self.run_alone(case) or unsteady)
        waiting, stop_at = list(filter(can_share_a_process, cases)), self._started + self._seconds
        stuck: list[Scenario] = []
        while waiting and time.monotonic() < stop_at:
            done = self._session.screen(waiting[:_CASES_IN_A_PROCESS], self._name, stop_at)
            self._screened += (result for result, _ in done)
            stuck += (result.scenario for result, has_ended in done if not has_ended)
            del waiting[: len(done)]
            if len(stuck) >= _MOST_STUCK:
                shared = set.intersection(*map(_settings_of, stuck))
                unlike = [case for case in waiting if not shared <= _settings_of(case)]
                why = f"{len(stuck)} like them had stalled, hung or crashed"
                self._give_up(len(waiting) - len(unlike), why)
                waiting, stuck = unlike, []
        self._give_up(len(waiting), f"its {self._seconds:g} s were over")

    def _give_up(self, cases: int, why: str) -> None:
        if cases:
            self._not_run, self._why_not_run = self._not_run + cases, why

    def conclude(self, family: str) -> tuple[SweepCount, list[Result]]:
        """The count, and the results of the cases that were run alone."""
        confirmed = set()
        for found in group(occurrences_in(self._screened)):
            if self._confirm(found):
                confirmed.update(found.scenarios)
        unclear = [result for result in self._screened if result.verdict is Verdict.INCONCLUSIVE]
        for result in unclear[:_MOST_TRIES]:
            self.run_alone(result.scenario)
        counts = Counter(self._outcome(result, confirmed) for result in self._screened)
        count = SweepCount(
            self._name,
            family,
            len(self._screened) + self._not_run,
            passed=counts[Verdict.PASS],
            failed=counts[Verdict.FAIL],
            unsupported=counts[Verdict.UNSUPPORTED],
            unconfirmed=counts[Verdict.INCONCLUSIVE],
            not_run=self._not_run,
            why_not_run=self._why_not_run,
            seconds=round(time.monotonic() - self._started, 3),
        )
        return count, list(filter(None, self._alone.values()))

    def _confirm(self, found: Group) -> bool:
        """The choice does not depend on a baseline, so one that was just written covers it."""
        smallest = {occurrence.result.id: occurrence.result for occurrence in found.occurrences}
        tries = (smallest[name].scenario for name in found.scenarios[:_MOST_TRIES])
        if not any(result and result.findings for result in map(self.run_alone, tries)):
            return False
        for case in _other_forms(found):
            self.run_alone(case)
        return True

    def _outcome(self, screened: Result, confirmed: set[str]) -> Verdict:
        if screened.scenario.name in self._alone:
            alone = self._alone[screened.scenario.name]
            if alone is None:
                return Verdict.INCONCLUSIVE
            return Verdict.FAIL if alone.findings else alone.verdict
        if screened.findings:
            return Verdict.FAIL if screened.id in confirmed else Verdict.INCONCLUSIVE
        return screened.verdict


def _steady_among(runs: Sequence[Result]) -> Result | None:
    """The run that shows only what all of them show."""
    shown = [{found.keys[0] for found in occurrences_in([run])} for run in runs]
    always = set.intersection(*shown)
    if len(runs) > 1 and not always:
        return None
    return next((run for run, keys in zip(runs, shown, strict=True) if keys == always), None)


def _settings_of(case: Scenario) -> set[object]:
    return {*vars(case.options).items(), *vars(case.dataset).items(), *map(type, case.steps)}


def _other_forms(found: Group) -> Iterator[Scenario]:
    """The cases that do most harm, and a few with another symptom or fewer conditions."""
    extents = {o: extent for o in found.occurrences if (extent := o.finding.details.extent)}
    for harm in ("lost", "repeated") if extents else ():
        worst = max(extents, key=lambda other: attrgetter(harm, "of")(extents[other]))
        if getattr(extents[worst], harm):
            yield worst.result.scenario
    symptoms = set(found.example.symptoms)
    common = with_role(found.example.conditions, Role.TRIGGER, Role.SETTING)
    left = _MOST_EXAMPLES
    for other in found.occurrences:
        holding = with_equivalents(other.conditions)
        if left and not (symptoms.issuperset(other.symptoms) and common <= holding):
            symptoms, common, left = symptoms | set(other.symptoms), common & holding, left - 1
            yield other.result.scenario
