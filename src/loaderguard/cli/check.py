"""Play the regressions against a target."""

import argparse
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
from .arguments import (
    add_baseline_arguments,
    add_play_arguments,
    add_target_arguments,
    add_verbose_argument,
    apply_settings,
    baseline_from,
    guard_from,
    jobs_from,
    report_files_from,
    target_from,
    update_baseline,
)
from .console import Progress, console, heading, print_remarks, print_report
from .embedded_pytest import count_selected, flags_for, run_pytest
from .report_files import add_report_arguments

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
        type=Path,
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
    baseline = baseline_from(arguments)
    reports = report_files_from(arguments, target)
    if arguments.out:
        require_folder(arguments.out)
    out, started, suite = (
        console(),
        time.monotonic(),
        Suite.load(arguments.regressions or (), target.overrides),
    )
    existing = list(suite.scenarios)
    selection = [*_selection(arguments), *flags_for(target.overrides)]
    selected = count_selected(PACKAGE, selection) if arguments.k else len(existing)
    if not selected:
        out.print(f"No scenario matches -k {arguments.k!r}; `loaderguard list -v` names them all.")
        empty = Report(target.name, target.like, {"loaderguard": __version__}, None, [])
        reports.write(empty, Status.INCONCLUSIVE)
        return Status.INCONCLUSIVE
    with guard_from(arguments, target) as guard:
        target, capabilities = guard.target, guard.capabilities
        out.print(f"Checking {heading(target, capabilities)}")
        missing = [] if arguments.update_baseline else baseline.features_missing_from(capabilities)
        print_remarks(out, remarks_on(target.like, capabilities.lost, missing, capabilities.hints))
        wants_scripts = bool(arguments.out) or reports.shows_scripts
        results, causes = _play(
            arguments, out, guard, baseline, suite, selected, scripts=wants_scripts
        )
    if arguments.update_baseline:
        gone = baseline.gone(results, existing)
        try:
            baseline = update_baseline(out, arguments.baseline, causes, gone, capabilities.features)
        except UsageError:  # An edit during the run has broken the file, and the results remain.
            entries = (entry_for(each, guard, suite=suite) for each in results)
            reports.write(report_of(guard, entries, causes), Status.BAD_USAGE)
            raise
        results = [baseline.applied_to(result) for result in results]
        causes = under(baseline, causes)
    if arguments.out:
        _write_failures(arguments.out, results, causes, target)
    stale = {
        "gone": baseline.gone(results, existing),
        "matches no scenario": baseline.unmatched(existing),
        "its scenario is unsupported now": baseline.unchecked(results),
    }
    remarks = [f"{each.name}: {why}" for why, entries in stale.items() for each in entries]
    for remark in remarks:
        out.print(escape(f"In the baseline: {remark}"), style="yellow")
    entries = (entry_for(each, guard, suite=suite) for each in results)
    extra = {"stale_baseline": remarks, "missing_features": missing}
    report = report_of(guard, entries, causes, extra, arguments.out)
    print_report(out, report, verbose=arguments.verbose, seconds=time.monotonic() - started)
    status = Status.FINDINGS if remarks and arguments.strict_baseline else report.status
    reports.write(report, status)
    return status


def _selection(arguments: argparse.Namespace) -> list[str]:
    own = (f"--loader-regressions={each}" for each in arguments.regressions or ())
    return [f"-k={arguments.k or ''}", *own]


def _play(
    arguments: argparse.Namespace,
    out: Console,
    guard: Guard,
    baseline: Baseline,
    suite: Suite,
    selected: int,
    *,
    scripts: bool,
) -> tuple[list[Result], list[Cause]]:
    started, jobs = time.monotonic(), jobs_from(arguments)
    players = arguments.jobs or min(jobs, math.ceil(selected / _LEAST_FOR_A_JOB))
    with Confirmations(guard) as confirmations:
        with Progress(out) as progress:
            live = _LiveOutput(out, progress, baseline, confirmations, suite)
            run_pytest(
                PACKAGE, _selection(arguments), TargetRun(guard, confirms=False), [live], players
            )
        seconds = max(_LEAST_SHRINK_SECONDS, (time.monotonic() - started) / 2)
        if arguments.update_baseline:  # An entry is only as general as its bug was shown to be.
            baseline, seconds = baseline.by_bug, math.inf
        with Triage(
            guard, min(jobs, usable_cores() + 1), seconds=seconds, scripts=scripts
        ) as triage:
            if triage.begin(live.results, baseline):
                out.print(f"Shrinking each bug{', and trying its script' * scripts}")
            live.settle()
            order = list(suite.scenarios)
            results = sorted(
                live.results, key=lambda result: (order.index(result.scenario_id), result.id)
            )
            return results, triage.causes(results, baseline, suite.regressions)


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
