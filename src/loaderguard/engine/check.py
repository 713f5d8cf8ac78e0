"""`check`: runs the regressions, confirms what fails, and reports each bug once."""

import contextlib
import math
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from ..core.errors import UsageError
from ..core.severity import Severity
from ..files.baseline_entry import BaselineEntry
from ..files.bug import Bug
from ..files.own_regressions import Suite
from ..files.report import Report
from ..files.sweep_count import SweepCount
from ..findings import Result, Verdict
from ..judge.occurrences import occurrences_in
from ..judge.severity import reaches
from ..judge.status import Status
from ..observe.linux.machine import usable_cores
from ..sweeps import SWEEPS, case_with_id
from ..triage.bug_folder import BugFolder
from ..triage.first_sights import FirstSights
from ..triage.masking import Masked, masked_by
from ..triage.reporting import command_for, entry_for, report_of
from ..triage.triage import Triage
from . import events, interruption
from .baselines import flags_of, load_baseline, update_baseline
from .command import Command
from .recording import Recording
from .report_files import ReportFiles, empty_report
from .scenario_runner import ScenarioRunner
from .settings import Settings

_UNPROVEN = "it did not show, but one of its scenarios fails in another way or does not exist"
_LEAST_SHRINK_SECONDS = 15.0
_LEAST_SCENARIOS_TO_PRINT_EARLY = 30
"""A shorter run ends about when its bugs are confirmed, and would print each twice in a row."""
_LEAST_SCENARIOS_FOR_A_JOB = 8
"""Each job imports pytest and the target again, which costs more than a few scenarios do."""


@dataclass(frozen=True)
class CheckSettings(Settings):
    keywords: str | None = None
    """The expression of -k."""
    regressions: Sequence[Path] = ()
    strict_baseline: bool = False
    thorough: bool = False
    exit_first: bool = False
    fail_on: Severity = Severity.LOW
    explains_known: bool = False
    """Whether known bugs are shrunk too, and get scripts."""
    shrink_seconds: float | None = None
    """By default, shrinking gets half the time that the scenarios took."""


class Check(Command):
    def __init__(
        self, settings: CheckSettings, reports: ReportFiles, emit: events.Listener
    ) -> None:
        super().__init__(settings.target.name, reports, emit)
        if settings.exit_first and settings.update_baseline:
            raise UsageError("-x stops at the first bug, so it cannot go with --update-baseline")
        self._settings = settings
        self._baseline = load_baseline(settings)
        self._folder = BugFolder(settings.out, with_known=True) if settings.out else None
        self._suite = Suite.load(settings.regressions, settings.target.overrides)
        self._results: list[Result] = []
        self._sweeps: dict[str, SweepCount] = {}
        self._done = self._left_out = 0
        self._missing_features: list[str] = []
        self._masked: list[Masked] = []
        self._symptoms_seen: set[str] = set()
        self._triage: Triage | None = None
        self._recording = Recording(settings, self._baseline.record, emit)

    def _execute(self) -> Report:
        settings = self._settings
        runner = ScenarioRunner(self._suite, settings.keywords, settings.target.overrides)
        if not (selected := runner.count()):
            advice = "`loaderguard list -v` names them all"
            self._emit(events.Remark(f"No scenario matches -k {settings.keywords!r}; {advice}."))
            return empty_report(settings.target.name)
        self._session = session = self._cleanup.enter_context(settings.open_session())
        jobs = min(settings.most_jobs, usable_cores() + 1)
        scripts = bool(self._folder) or self._reports.shows_scripts
        triage = Triage(session, jobs, scripts=scripts, known=settings.explains_known)
        self._cleanup.enter_context(triage)
        self._triage, self._confirmations = triage, triage.investigator.confirmations
        if not settings.update_baseline:
            self._missing_features = self._baseline.features_missing_from(session.capabilities)
        self._emit(events.Started(session.target, session.capabilities, self._missing_features))

        self._first_sights = None
        if selected >= _LEAST_SCENARIOS_TO_PRINT_EARLY and not settings.update_baseline:
            self._first_sights = FirstSights(triage.first_sight, self._baseline)

        started = time.monotonic()
        useful_jobs = math.ceil(selected / _LEAST_SCENARIOS_FOR_A_JOB)
        jobs = settings.jobs or min(settings.most_jobs, useful_jobs)
        self._recording.begin(session, jobs)
        runner.run(session, self._baseline, jobs, self._receive, thorough=settings.thorough)
        self._look_again_for_what_has_gone(triage)
        bugs = self._investigate(triage, time.monotonic() - started)
        bugs = self._recording.conclude(bugs, self._suite, self._reports, scripts=scripts)
        interruption.begin_saving()
        if settings.update_baseline and not self._report(()).checked_nothing:
            bugs = self._update_baseline(bugs)
        return self._report(bugs, self._folder)

    def _receive(
        self,
        results: Sequence[Result],
        sweep: SweepCount | None,
        total: int,
        seen: Sequence[Result],
    ) -> bool:
        if sweep:
            self._sweeps[sweep.name] = sweep
        for result in results:
            self._results.append(result)
            if result.verdict is Verdict.FAIL:
                self._announce(result)
                self._confirmations.begin(result)
                if self._first_sights:
                    self._first_sights.add(result)
        for bug in self._first_sights.new_bugs() if self._first_sights else ():
            self._emit(events.BugConfirmed(bug))
        done = self._done = self._done + 1
        failed = sum(result.verdict is Verdict.FAIL for result in self._results)
        self._emit(events.Progress(done, total, f"{done} of {total} scenarios, {failed} failed"))
        if self._recording.take(seen, looks_at_once=self._settings.exit_first):
            self._left_out = total - done
            return False
        if self._settings.exit_first and any(map(self._fails_the_run, results)):
            self._take_back_the_unconfirmed()
            if any(map(self._fails_the_run, self._results)):
                self._left_out = total - done
                return False
        return True

    def _fails_the_run(self, result: Result) -> bool:
        return result.verdict is Verdict.FAIL and reaches(result, self._settings.fail_on)

    def _announce(self, result: Result) -> None:
        for found in occurrences_in([result]):
            if found.keys[0] not in self._symptoms_seen and not self._baseline.match_for(found):
                self._symptoms_seen.update(found.keys)
                self._emit(events.FailureSeen(result, found.finding))

    def _look_again_for_what_has_gone(self, triage: Triage) -> None:
        """A bug that comes and goes may have missed one run."""
        gone = self._baseline.gone(self._results, self._existing, flags_of(self._session))
        places = [
            at
            for at, result in enumerate(self._results)
            if result.verdict is Verdict.PASS and any(entry.applies_to(result) for entry in gone)
        ]
        again = triage.shown_again([self._results[at] for at in places])
        for at, result in zip(places, map(self._baseline.applied_to, again), strict=True):
            if result.verdict is Verdict.KNOWN:
                self._results[at] = result

    def _investigate(self, triage: Triage, seconds_so_far: float) -> list[Bug]:
        if any(result.findings for result in self._results):
            draft = self._report(self._bugs_so_far(triage))
            self._reports.write_draft(draft, self._status_of(draft))
        baseline, seconds = self._baseline, max(_LEAST_SHRINK_SECONDS, seconds_so_far / 2)
        if self._settings.update_baseline:  # An entry is only as general as its bug was shown.
            baseline, seconds = baseline.by_bug, math.inf
        if self._settings.shrink_seconds is not None:
            seconds = self._settings.shrink_seconds
        triage.shrink_for(seconds)
        if triage.begin(self._results, baseline) and seconds:
            self._emit(events.Shrinking(triage.investigator.writes_scripts))
        self._take_back_the_unconfirmed()
        bugs = triage.bugs(self._ordered_results(), baseline, self._suite.regressions)
        if self._look_behind(bugs, triage):
            self._take_back_the_unconfirmed()
            bugs = triage.bugs(self._ordered_results(), baseline, self._suite.regressions)
        return bugs

    def _look_behind(self, bugs: Sequence[Bug], triage: Triage) -> bool:
        """Runs the masked scenarios in other ways, and returns whether there were any."""
        self._masked = masked_by(bugs, self._baseline, self._suite.regressions)
        if self._settings.exit_first and any(bug.known is None for bug in bugs):
            return False
        results = triage.look_behind(self._masked)
        self._masked = [one for one, found in zip(self._masked, results, strict=True) if not found]
        self._results += map(self._baseline.applied_to, filter(None, results))
        return any(results)

    def _take_back_the_unconfirmed(self) -> None:
        if pending := self._confirmations.pending:
            self._emit(events.Confirming(pending))
        for position, settled in enumerate(self._confirmations.settle(self._results)):
            if settled is not self._results[position]:
                self._results[position] = self._baseline.applied_to(settled)
                self._emit(events.NotConfirmed(self._results[position]))

    def _update_baseline(self, bugs: Sequence[Bug]) -> list[Bug]:
        path, session, existing = self._settings.baseline, self._session, self._existing
        assert path is not None
        is_whole = not (self._settings.keywords or any(s.not_run for s in self._sweeps.values()))
        run = self._results, existing, self._recording.cases
        self._baseline = update_baseline(path, session, bugs, self._emit, *run, is_whole=is_whole)
        self._missing_features = self._baseline.features_missing_from(session.capabilities)
        self._results = [self._baseline.applied_to(result) for result in self._results]
        reasons = {entry.bug: entry.reason for entry in self._baseline.entries}
        return [replace(bug, known=reasons.get(bug.id, bug.known)) for bug in bugs]

    def _report_so_far(self) -> Report | None:
        if self._triage is None:
            return None
        bugs = self._bugs_so_far(self._triage)
        with contextlib.suppress(UsageError):  # The folder may be what has ended the run.
            return self._report(bugs, self._folder)
        return self._report(bugs)

    def _status_of(self, report: Report) -> Status:
        is_stale = self._settings.strict_baseline and report.extra.get("stale_baseline")
        return Status.FINDINGS if is_stale else report.status

    def _ordered_results(self) -> list[Result]:
        order = {name: position for position, name in enumerate(self._suite.scenarios)}
        return sorted(
            self._results, key=lambda result: (order.get(result.scenario_id, len(order)), result.id)
        )

    @property
    def _existing(self) -> set[str]:
        """The ids of the suite's scenarios, and of the sweeps' cases that the baseline names."""
        named = (name for entry in self._baseline.entries for name in entry.catalogued)
        return {*self._suite.scenarios, *filter(case_with_id, named)}

    def _bugs_so_far(self, triage: Triage) -> list[Bug]:
        results = self._ordered_results()
        return triage.bugs_so_far(results, self._baseline, self._suite.regressions)

    def _report(self, bugs: Sequence[Bug], folder: BugFolder | None = None) -> Report:
        results, existing = self._ordered_results(), self._existing
        flags = flags_of(self._session)
        stale = {
            "gone": self._baseline.gone(results, existing, flags),
            _UNPROVEN: self._baseline.unproven(results, existing, flags),
            "matches no scenario": self._baseline.unmatched(existing),
            "its scenario is unsupported now": self._baseline.unchecked(results),
        }
        remarks = [f"{entry.name}: {why}" for why, entries in stale.items() for entry in entries]
        counts = (self._sweeps[sweep.name] for sweep in SWEEPS if sweep.name in self._sweeps)
        extra = {
            "stale_baseline": remarks,
            "gone": [self._announcement_of(entry) for entry in stale["gone"]],
            "missing_features": self._missing_features,
            "masked": {one.result.id: one.bug.id for one in self._masked},
            "fail_on": self._settings.fail_on,
            "left_out": self._left_out,
            **self._recording.for_the_report(),
            "sweeps": [asdict(count) for count in counts],
        }
        listed = map(self._as_reported, results)
        entries = (entry_for(result, self._session, self._suite) for result in listed)
        return report_of(self._session, entries, bugs, extra, folder)

    def _announcement_of(self, entry: BaselineEntry) -> dict[str, str]:
        flags = [f"--baseline={self._settings.baseline}", "--update-baseline"]
        retire = command_for(entry.catalogued, self._session, self._suite, flags)
        return {
            "bug": entry.bug or entry.name,
            "title": entry.title or str(entry),
            "retire": retire,
        }

    def _as_reported(self, result: Result) -> Result:
        """A known bug excuses itself, and does not vouch for what it has masked."""
        bug = next((one.bug for one in self._masked if one.result.id == result.id), None)
        if bug is None or result.verdict is not Verdict.KNOWN:
            return result
        return replace(result, verdict=Verdict.UNSUPPORTED, reason=f"masked by {bug.id}")
