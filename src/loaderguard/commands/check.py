"""Play the regressions against a target."""

import argparse
import shlex
import sys
import textwrap
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pytest
from rich.console import Console

from ..baseline import Baseline
from ..explain import explain, harmless
from ..findings import Result, Verdict
from ..guard import Guard
from ..pytest_run import TargetRun, result_in
from ..regression import PACKAGE, catalogue
from ..report import Status, build_report, require_writable, status_of, write_json
from ..targets import Target
from . import shared
from .embedded_pytest import run_pytest

_STYLES = {Verdict.PASS: "green", Verdict.FAIL: "bold red", Verdict.INCONCLUSIVE: "yellow"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_target_arguments(parser)
    parser.add_argument(
        "-k", metavar="EXPR", default="", help="only scenarios that match, as in pytest"
    )
    parser.add_argument("--json", metavar="FILE", type=Path, help="write the report here")
    shared.add_baseline_arguments(parser)
    shared.add_jobs_argument(parser, "scenarios")
    parser.add_argument("--fresh", action="store_true", help="a new interpreter for each scenario")


def run(arguments: argparse.Namespace) -> Status:
    target = shared.target_from(arguments)
    baseline = shared.baseline_from(arguments)
    if arguments.json:
        require_writable(arguments.json)
    out, started = shared.console(), time.monotonic()
    with shared.Progress(out) as progress, Guard(target, fresh=arguments.fresh) as guard:
        out.print(f"Checking {shared.heading(target, guard.capabilities)}")
        live = _LiveOutput(out, progress, target, baseline)
        run_pytest(
            PACKAGE, [f"-k={arguments.k}"], TargetRun(guard), [live], shared.jobs_from(arguments)
        )
    if not live.total:
        out.print(f"No scenario matches -k {arguments.k!r}; `loaderguard list -v` names them all.")
    order = [f"{each.name}/{scenario.name}" for each in catalogue() for scenario in each.scenarios]
    results = sorted(live.results, key=lambda result: order.index(result.id))
    if arguments.update_baseline:
        baseline = shared.update_baseline(
            out, arguments.baseline, baseline, results, baseline.gone(results)
        )
        results = [baseline.applied_to(result) for result in results]
    stale = {"gone": baseline.gone(results), "matches no scenario": baseline.unmatched(order)}
    remarks = [
        f"{each.scenario} ({each.kind}): {why}"
        for why, entries in stale.items()
        for each in entries
    ]
    for remark in remarks:
        out.print(harmless(f"In the baseline: {remark}"), style="yellow")
    _summarise(out, results, time.monotonic() - started)
    if arguments.json:
        write_json(
            arguments.json,
            build_report(target, guard.capabilities, results, stale_baseline=remarks),
        )
    return status_of(results)


class _LiveOutput:
    """A pytest plugin that shows each failure as soon as it is known."""

    def __init__(
        self, out: Console, progress: shared.Progress, target: Target, baseline: Baseline
    ) -> None:
        self._baseline = baseline
        self.results: list[Result] = []
        self.total = 0
        self._out = out
        self._progress = progress
        self._target = target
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
            self._out.print(
                textwrap.indent(f"{explain(result)}\n\nagain: {self._command(result)}", "  ")
            )
        failed = sum(each.verdict is Verdict.FAIL for each in self.results)
        self._progress.update(
            len(self.results),
            self.total,
            f"{len(self.results)} of {self.total} scenarios, {failed} failed",
        )

    def _command(self, result: Result) -> str:
        target = self._target
        words = ["loaderguard", "check", target.name]
        words += ["--like", target.like] if target.like else []
        words += ["--python", target.python] if target.python != sys.executable else []
        return harmless(shlex.join([*words, "-k", result.id]))


def _summarise(out: Console, results: Sequence[Result], seconds: float) -> None:
    out.print()
    names = list(dict.fromkeys(result.regression for result in results))
    for name in names:
        own = [result for result in results if result.regression == name]
        verdicts = {result.verdict for result in own}
        worst = next(
            v
            for v in (
                Verdict.FAIL,
                Verdict.INCONCLUSIVE,
                Verdict.KNOWN,
                Verdict.PASS,
                Verdict.UNSUPPORTED,
            )
            if v in verdicts
        )
        kinds = sorted({finding.kind for result in own for finding in result.findings})
        line = f"{name:<{max(map(len, names))}}  {worst:<12}  {_tally(own)}"
        out.print(line + (f": {', '.join(kinds)}" if kinds else ""), style=_STYLES.get(worst))
    reasons = Counter(result.reason for result in results if result.verdict is Verdict.UNSUPPORTED)
    if reasons:
        out.print("\nUnsupported, so not checked:")
    for reason, count in reasons.most_common():
        out.print(harmless(f"  {count:3}  {reason}"))
    for result in results:
        if result.verdict is Verdict.INCONCLUSIVE:
            out.print(harmless(f"\nInconclusive: {result.id}: {result.reason}"))
    out.print(f"\n{_tally(results) or 'nothing ran'} in {seconds:.1f} s", style="bold")


def _tally(results: Sequence[Result]) -> str:
    counts = Counter(result.verdict for result in results)
    return ", ".join(f"{counts[verdict]} {verdict}" for verdict in Verdict if counts[verdict])
