"""Play the regressions against a target."""

import argparse
import contextlib
import math
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pytest
from rich.console import Console

from .. import __version__
from ..core.errors import UsageError
from ..core.options import without_option_values
from ..files.baseline import Baseline
from ..files.own_regressions import Suite
from ..files.report import Report
from ..findings import Result, Verdict
from ..judge.features import remarks_on
from ..judge.occurrences import occurrences_in
from ..judge.status import Status
from ..observe.linux.machine import usable_cores
from ..plugin.target_run import TargetRun, result_in
from ..regression import PACKAGE
from ..render.text import escape
from ..run.confirmation import Confirmations
from ..run.guard import Guard
from ..targets import Target
from ..triage.bugs import Cause, under
from ..triage.reporting import entry_for, report_of
from ..triage.reproductions import require_folder, unused_file, write_reproduction
from ..triage.triage import Triage
from . import interruption
from .arguments import (
    add_play_arguments,
    add_target_arguments,
    add_verbose_argument,
    apply_settings,
    guard_from,
    jobs_from,
    report_files_from,
    target_from,
)
from .baselines import add_baseline_arguments, baseline_from, flags_of, update_baseline
from .console import Progress, console, heading, print_remarks, print_report
from .embedded_pytest import count_selected, flags_for, run_pytest
from .report_files import ReportFiles, add_report_arguments, output_path

_UNPROVEN = "it did not show, but one of its scenarios fails in another way or does not exist"
_LEAST_SHRINK_SECONDS = 15.0
_LEAST_FOR_A_JOB = 8
"""Each job imports pytest and the target again, which costs more than a few scenarios do."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_target_arguments(parser)
    parser.add_argument(
        "-k", metavar="EXPR", help="only scenarios whose name or family matches, as in pytest"
    )
    parser.add_argument(
        "--regressions",
        metavar="PATH",
        type=Path,
        action="append",
        help="also play your own: a module, a saved scenario or a folder of them; repeatable",
    )
    add_report_arguments(parser)
    parser.add_argument(
        "--out",
        metavar="DIR",
        type=output_path,
        help="write each bug's scenario file, script and report into DIR/bugs",
    )
    add_verbose_argument(parser)
    add_baseline_arguments(parser)
    parser.add_argument(
        "--strict-baseline",
        action="store_true",
        help="also fail if one of its bugs has gone, or can no longer be checked",
    )
    add_play_arguments(parser, "scenarios")


def run(arguments: argparse.Namespace) -> Status:
    apply_settings(arguments)
    target = target_from(arguments)
    reports = report_files_from(arguments, target)
    baseline = baseline_from(arguments, target)
    if arguments.out:
        require_folder(arguments.out)
    out, started = console(), time.monotonic()
    suite = Suite.load(arguments.regressions or (), target.overrides)
    selection = [*_selection(arguments), *flags_for(target.overrides)]
    selected = count_selected(PACKAGE, selection) if arguments.k else len(suite.scenarios)
    if not selected:
        out.print(f"No scenario matches -k {arguments.k!r}; `loaderguard list -v` names them all.")
        empty = Report(target.name, target.like, {"loaderguard": __version__}, None, [])
        reports.finish(empty, Status.INCONCLUSIVE)
        return Status.INCONCLUSIVE

    def show(report: Report) -> None:
        print_report(out, report, verbose=arguments.verbose, seconds=time.monotonic() - started)

    # The reports are written before anything is closed, as a kill may follow an interruption.
    with guard_from(arguments, target) as guard, contextlib.ExitStack() as cleanup:
        check = _Check(arguments, out, guard, baseline, suite, cleanup)
        with reports.saving(check.report_so_far, show):
            check.play(selected)
            causes = check.study(reports)
            interruption.begin_saving()
            report = check.final_report(causes)
        reports.conclude(report, check.status_of(report), show)
    return check.status_of(report)


def _selection(arguments: argparse.Namespace) -> list[str]:
    own = (f"--loader-regressions={each}" for each in arguments.regressions or ())
    return [f"-k={arguments.k or ''}", *own]


class _Check:
    """The phases of one run. It can give a report at any point between or inside them."""

    def __init__(
        self,
        arguments: argparse.Namespace,
        out: Console,
        guard: Guard,
        baseline: Baseline,
        suite: Suite,
        cleanup: contextlib.ExitStack,
    ) -> None:
        self._arguments = arguments
        self._out = out
        self._guard = guard
        self._baseline = baseline
        self._suite = suite
        self._cleanup = cleanup
        self._started = time.monotonic()
        self._progress = Progress(out)
        confirmations = cleanup.enter_context(Confirmations(guard))
        self._live = _LiveOutput(out, self._progress, baseline, confirmations, suite)
        self._triage = cleanup.enter_context(Triage(guard, 1, seconds=0, scripts=False))
        """Until the scenarios end, it only groups."""
        self._missing: list[str] = []
        if not arguments.update_baseline:
            self._missing = baseline.features_missing_from(guard.capabilities)

    @property
    def _results(self) -> list[Result]:
        order = {name: position for position, name in enumerate(self._suite.scenarios)}
        return sorted(self._live.results, key=lambda result: (order[result.scenario_id], result.id))

    def play(self, selected: int) -> None:
        arguments, target, found = self._arguments, self._guard.target, self._guard.capabilities
        self._out.print(f"Checking {heading(target, found)}")
        print_remarks(self._out, remarks_on(target.like, found.lost, self._missing, found.hints))
        jobs = arguments.jobs or min(jobs_from(arguments), math.ceil(selected / _LEAST_FOR_A_JOB))
        with self._progress:
            target_run = TargetRun(self._guard, confirms=False)
            run_pytest(PACKAGE, _selection(arguments), target_run, [self._live], jobs)

    def study(self, reports: ReportFiles) -> list[Cause]:
        arguments, baseline = self._arguments, self._baseline
        if any(result.findings for result in self._live.results):
            draft = self._report(self._causes_so_far())
            reports.write_draft(draft, self.status_of(draft))
        seconds = max(_LEAST_SHRINK_SECONDS, (time.monotonic() - self._started) / 2)
        if arguments.update_baseline:  # An entry is only as general as its bug was shown to be.
            baseline, seconds = baseline.by_bug, math.inf
        scripts = bool(arguments.out) or reports.shows_scripts
        jobs = min(jobs_from(arguments), usable_cores() + 1)
        self._triage = Triage(self._guard, jobs, seconds=seconds, scripts=scripts)
        self._cleanup.enter_context(self._triage)
        if self._triage.begin(self._live.results, baseline):
            self._out.print(f"Shrinking each bug{', and trying its script' if scripts else ''}")
        self._live.settle()
        return self._triage.causes(self._results, baseline, self._suite.regressions)

    def final_report(self, causes: list[Cause]) -> Report:
        arguments, guard, results = self._arguments, self._guard, self._live.results
        if arguments.update_baseline and any(result.verdict.was_played for result in results):
            self._baseline = baseline = update_baseline(
                self._out, arguments.baseline, guard, causes, results, self._suite.scenarios
            )
            self._missing = baseline.features_missing_from(guard.capabilities)
            results[:] = map(baseline.applied_to, results)
            causes = under(baseline, causes)
        if arguments.out:
            _write_failures(arguments.out, self._results, causes, guard.target)
        report = self._report(causes, arguments.out)
        stale = report.extra["stale_baseline"]
        print_remarks(self._out, (f"In the baseline: {remark}" for remark in stale))
        return report

    def report_so_far(self) -> Report:
        causes = self._causes_so_far()
        with contextlib.suppress(UsageError):  # The folder may be what has ended the run.
            return self._report(causes, self._arguments.out)
        return self._report(causes)

    def status_of(self, report: Report) -> Status:
        is_stale = self._arguments.strict_baseline and report.extra["stale_baseline"]
        return Status.FINDINGS if is_stale else report.status

    def _causes_so_far(self) -> list[Cause]:
        return self._triage.causes_so_far(self._results, self._baseline, self._suite.regressions)

    def _report(self, causes: Sequence[Cause], folder: Path | None = None) -> Report:
        results, existing, flags = self._results, self._suite.scenarios, flags_of(self._guard)
        stale = {
            "gone": self._baseline.gone(results, existing, flags),
            _UNPROVEN: self._baseline.unproven(results, existing, flags),
            "matches no scenario": self._baseline.unmatched(existing),
            "its scenario is unsupported now": self._baseline.unchecked(results),
        }
        remarks = [f"{entry.name}: {why}" for why, entries in stale.items() for entry in entries]
        extra = {"stale_baseline": remarks, "missing_features": self._missing}
        entries = (entry_for(result, self._guard, suite=self._suite) for result in results)
        return report_of(self._guard, entries, causes, extra, folder)


def _write_failures(
    folder: Path, results: Sequence[Result], causes: Sequence[Cause], target: Target
) -> None:
    """Each failed scenario is saved as it is, with the script of its worst new bug."""
    for result in (each for each in results if each.verdict is Verdict.FAIL):
        own = (each.study.script for each in causes if result.id in each.group.scenarios)
        script = next((each.text for each in own if each), None)
        file = unused_file(folder, result.id)
        write_reproduction(file, result.scenario, result.findings[0], target, script)


class _LiveOutput:
    """A pytest plugin that names each new symptom as soon as it is seen."""

    def __init__(
        self,
        out: Console,
        progress: Progress,
        baseline: Baseline,
        confirmations: Confirmations,
        suite: Suite,
    ) -> None:
        self._suite = suite
        self._confirmations = confirmations
        self._baseline = baseline
        self.results: list[Result] = []
        self.total = 0
        self._out = out
        self._progress = progress
        self._announced: set[str] = set()

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.total = len(session.items)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self.total = len(ids)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        result = result_in(report)
        if result is None and report.failed:  # That is our own bug, or a killed xdist worker.
            module, _, name = report.nodeid.rpartition("/")[2].partition(".py::")
            regression = module.removeprefix("test_")
            listed = self._suite.scenarios[without_option_values(f"{regression}/{name}")]
            scenario = replace(listed, name=name)
            reason = f"the scenario could not be played:\n{report.longreprtext}"
            result = Result(regression, scenario, Verdict.INCONCLUSIVE, reason=reason)
        if result is None:
            return
        result = self._baseline.applied_to(result)
        self.results.append(result)
        if result.verdict is Verdict.FAIL:
            self._announce(result)
            self._confirmations.begin(result)
        failed = sum(each.verdict is Verdict.FAIL for each in self.results)
        self._progress.update(
            len(self.results),
            self.total,
            f"{len(self.results)} of {self.total} scenarios, {failed} failed",
        )

    def _announce(self, result: Result) -> None:
        for each in occurrences_in([result]):
            if each.keys[0] not in self._announced and not self._baseline.excuse_for(each):
                self._announced.update(each.keys)
                self._out.print(escape(f"FAIL {result.id}: {each.finding.kind}"), style="red")

    def settle(self) -> None:
        """Wait for the confirmations, and take back each failure that does not stand."""
        if pending := self._confirmations.pending:
            self._out.print(f"Confirming {pending} bug(s) on the wall clock")
        for position, result in enumerate(self._confirmations.settle(self.results)):
            if result is self.results[position]:
                continue
            result = self.results[position] = self._baseline.applied_to(result)
            now = "fails in another way" if result.findings else f"is {result.verdict}"
            self._out.print(escape(f"NOT CONFIRMED {result.id}: played again, it {now}"))
