"""Play the regressions against a target."""

import argparse
import time
from collections.abc import Sequence
from pathlib import Path

import pytest
from rich.console import Console

from ..core.errors import UsageError
from ..files.baseline import Baseline
from ..findings import Result, Verdict
from ..judge.status import Status
from ..plugin.target_run import TargetRun, result_in
from ..regression import PACKAGE, scenarios_by_id
from ..render.text import escape
from ..run.confirmation import Confirmations
from ..run.guard import Guard
from ..run.reporting import command_for, entry_for, report_of
from ..run.reproductions import require_folder, unused_file, write_reproduction
from .arguments import (
    add_baseline_arguments,
    add_play_arguments,
    add_target_arguments,
    apply_settings,
    baseline_from,
    guard_from,
    jobs_from,
    report_files_from,
    target_from,
    update_baseline,
)
from .console import Progress, console, heading, print_failure, print_report
from .embedded_pytest import run_pytest
from .report_files import add_report_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_target_arguments(parser)
    parser.add_argument(
        "-k", metavar="EXPR", help="only scenarios whose name or family matches, as in pytest"
    )
    add_report_arguments(parser)
    parser.add_argument(
        "--out",
        metavar="DIR",
        type=Path,
        help="write a scenario file and a script for each failure",
    )
    add_baseline_arguments(parser)
    parser.add_argument(
        "--strict-baseline",
        action="store_true",
        help="also fail if one of its findings has gone, or can no longer be checked",
    )
    add_play_arguments(parser, "scenarios")


def run(arguments: argparse.Namespace) -> Status:
    apply_settings(arguments)
    target = target_from(arguments)
    baseline = baseline_from(arguments)
    reports = report_files_from(arguments, target)
    if arguments.out:
        require_folder(arguments.out)
    out, started = console(), time.monotonic()
    with (
        Progress(out) as progress,
        guard_from(arguments, target) as guard,
        Confirmations(guard) as confirmations,
    ):
        out.print(f"Checking {heading(target, guard.capabilities)}")
        live = _LiveOutput(out, progress, guard, baseline, confirmations)
        selection = [f"-k={arguments.k or ''}"]
        run_pytest(
            PACKAGE, selection, TargetRun(guard, confirms=False), [live], jobs_from(arguments)
        )
        live.settle()
    if not live.total:
        out.print(f"No scenario matches -k {arguments.k!r}; `loaderguard list -v` names them all.")
    order = list(scenarios_by_id())
    results = sorted(live.results, key=lambda result: order.index(result.id))
    for result in results:
        if arguments.out and result.verdict is Verdict.FAIL:
            write_reproduction(unused_file(arguments.out, result.id), result, guard)
    if arguments.update_baseline:
        try:
            baseline = update_baseline(out, arguments.baseline, results, baseline.gone(results))
        except UsageError:  # An edit during the run has broken the file, and the results remain.
            reports.write(report_of(guard, (entry_for(each, guard) for each in results)))
            raise
        results = [baseline.applied_to(result) for result in results]
    stale = {
        "gone": baseline.gone(results),
        "matches no scenario": baseline.unmatched(order),
        "its scenario is unsupported now": baseline.unchecked(results),
    }
    remarks = [
        f"{each.scenario} ({each.kind}): {why}"
        for why, entries in stale.items()
        for each in entries
    ]
    for remark in remarks:
        out.print(escape(f"In the baseline: {remark}"), style="yellow")
    report = report_of(
        guard, (entry_for(each, guard) for each in results), {"stale_baseline": remarks}
    )
    print_report(out, report, seconds=time.monotonic() - started)
    reports.write(report)
    return Status.FINDINGS if remarks and arguments.strict_baseline else report.status


class _LiveOutput:
    """A pytest plugin that shows each failure as soon as it is known."""

    def __init__(
        self,
        out: Console,
        progress: Progress,
        guard: Guard,
        baseline: Baseline,
        confirmations: Confirmations,
    ) -> None:
        self._confirmations = confirmations
        self._baseline = baseline
        self.results: list[Result] = []
        self.total = 0
        self._out = out
        self._progress = progress
        self._guard = guard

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
            scenario = scenarios_by_id()[f"{regression}/{name}"]
            reason = f"the scenario could not be played:\n{report.longreprtext}"
            result = Result(regression, scenario, Verdict.INCONCLUSIVE, reason=reason)
        if result is None:
            return
        result = self._baseline.applied_to(result)
        self.results.append(result)
        if result.verdict is Verdict.FAIL:
            print_failure(self._out, result, command_for(result, self._guard))
            self._confirmations.begin(result)
        failed = sum(each.verdict is Verdict.FAIL for each in self.results)
        self._progress.update(
            len(self.results),
            self.total,
            f"{len(self.results)} of {self.total} scenarios, {failed} failed",
        )

    def settle(self) -> None:
        """Wait for the confirmations, and take back each failure that does not stand."""
        if pending := self._confirmations.pending:
            self._out.print(f"\nConfirming {pending} bug(s) on the wall clock")
        for position, result in enumerate(self._confirmations.settle(self.results)):
            if result is self.results[position]:
                continue
            result = self.results[position] = self._baseline.applied_to(result)
            self._out.print(
                escape(f"\nNOT CONFIRMED {result.id}: played again, it is {result.verdict}")
            )
            if result.verdict is Verdict.FAIL:
                print_failure(self._out, result, command_for(result, self._guard))
