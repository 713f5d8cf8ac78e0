"""Play the regressions against a target."""

import argparse
import textwrap
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pytest
from rich.console import Console

from ..baseline import Baseline
from ..explain import command_for, explain, harmless
from ..findings import Result, Verdict
from ..guard import Guard
from ..pytest_run import TargetRun, result_in
from ..regression import PACKAGE, catalogue, scenarios_by_id
from ..reports import Run
from ..reproductions import require_folder, unused_file, write_reproduction
from ..status import Status
from . import shared
from .embedded_pytest import run_pytest
from .settings import apply_settings

_STYLES = {Verdict.PASS: "green", Verdict.FAIL: "bold red", Verdict.INCONCLUSIVE: "yellow"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_target_arguments(parser)
    parser.add_argument(
        "-k", metavar="EXPR", help="only scenarios whose name or family matches, as in pytest"
    )
    shared.add_report_arguments(parser)
    parser.add_argument(
        "--out",
        metavar="DIR",
        type=Path,
        help="write a scenario file and a script for each failure",
    )
    shared.add_baseline_arguments(parser)
    parser.add_argument(
        "--strict-baseline",
        action="store_true",
        help="also fail if one of its findings has gone, or can no longer be checked",
    )
    shared.add_jobs_argument(parser, "scenarios")
    shared.add_fresh_argument(parser)


def run(arguments: argparse.Namespace) -> Status:
    apply_settings(arguments)
    target = shared.target_from(arguments)
    baseline = shared.baseline_from(arguments)
    reports = shared.reports_from(arguments)
    if arguments.out:
        require_folder(arguments.out)
    out, started = shared.console(), time.monotonic()
    with shared.Progress(out) as progress, Guard(target, fresh=bool(arguments.fresh)) as guard:
        out.print(f"Checking {shared.heading(target, guard.capabilities)}")
        live = _LiveOutput(out, progress, guard, baseline)
        selection = [f"-k={arguments.k or ''}"]
        run_pytest(PACKAGE, selection, TargetRun(guard), [live], shared.jobs_from(arguments))
    if not live.total:
        out.print(f"No scenario matches -k {arguments.k!r}; `loaderguard list -v` names them all.")
    order = list(scenarios_by_id())
    results = sorted(live.results, key=lambda result: order.index(result.id))
    for result in results:
        if arguments.out and result.verdict is Verdict.FAIL:
            write_reproduction(unused_file(arguments.out, result.id), result, guard)
    if arguments.update_baseline:
        baseline = shared.update_baseline(
            out, arguments.baseline, baseline, results, baseline.gone(results)
        )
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
        out.print(harmless(f"In the baseline: {remark}"), style="yellow")
    report = Run(guard, results, {"stale_baseline": remarks})
    _summarise(out, report, time.monotonic() - started)
    reports.write(report)
    return Status.FINDINGS if remarks and arguments.strict_baseline else report.status


class _LiveOutput:
    """A pytest plugin that shows each failure as soon as it is known."""

    def __init__(
        self, out: Console, progress: shared.Progress, guard: Guard, baseline: Baseline
    ) -> None:
        self._baseline = baseline
        self.results: list[Result] = []
        self.total = 0
        self._out = out
        self._progress = progress
        self._guard = guard
        self._scenarios = {
            f"test_{each.name}.py::{scenario.name}": (each.name, scenario)
            for each in catalogue()
            for scenario in each.scenarios
        }

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.total = len(session.items)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self.total = len(ids)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        result = result_in(report)
        if result is None and report.failed:  # our own fault, or a killed xdist worker
            reason = f"the scenario could not be played:\n{report.longreprtext}"
            result = Result(
                *self._scenarios[report.nodeid.rpartition("/")[2]],
                Verdict.INCONCLUSIVE,
                reason=reason,
            )
        if result is None:
            return
        result = self._baseline.applied_to(result)
        self.results.append(result)
        if result.verdict is Verdict.FAIL:
            self._out.print(f"\nFAIL {result.id}", style=_STYLES[result.verdict])
            again = command_for(result, self._guard)
            self._out.print(textwrap.indent(f"{explain(result)}\n\nagain: {again}", "  "))
        failed = sum(each.verdict is Verdict.FAIL for each in self.results)
        self._progress.update(
            len(self.results),
            self.total,
            f"{len(self.results)} of {self.total} scenarios, {failed} failed",
        )


def _summarise(out: Console, report: Run, seconds: float) -> None:
    out.print()
    results, rows = report.results, report.rows
    for row in rows:
        line = (
            f"{row.name:<{max(len(each.name) for each in rows)}}  {row.verdict:<12}  {row.detail}"
        )
        out.print(line, style=_STYLES.get(row.verdict))
    reasons = Counter(result.reason for result in results if result.verdict is Verdict.UNSUPPORTED)
    if reasons:
        out.print("\nUnsupported, so not checked:")
    for reason, count in reasons.most_common():
        out.print(harmless(f"  {count:3}  {reason}"))
    for result in results:
        if result.verdict is Verdict.INCONCLUSIVE:
            out.print(harmless(f"\nInconclusive: {result.id}: {result.reason}"))
    out.print(f"\n{report.headline} in {seconds:.1f} s", style="bold")
