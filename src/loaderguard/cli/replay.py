"""Play a scenario file. This imports, and so runs, the target that the file names."""

import argparse
import textwrap
from dataclasses import replace
from pathlib import Path

from ..files import scenario_file
from ..files.baseline import Baseline
from ..files.report import Report
from ..files.settings import nearest_settings
from ..findings import Result, Verdict
from ..judge.status import Status
from ..render.text import escape, explain
from ..run.confirmation import Confirmations
from ..run.guard import Guard
from ..targets.overrides import Overrides
from ..triage.bugs import Cause
from ..triage.reporting import entry_for, report_of
from ..triage.triage import Triage
from . import interruption
from .arguments import add_target_options, add_wall_clock_argument, positive, source_of
from .console import Progress, console
from .report_files import ReportFiles, add_report_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", type=Path)
    parser.add_argument(
        "--times",
        metavar="N",
        type=positive(int),
        default=1,
        help="each in a new interpreter (default: 1)",
    )
    parser.add_argument("--target", metavar="TARGET", help="instead of the one that the file names")
    add_target_options(parser)
    add_wall_clock_argument(parser)
    add_report_arguments(parser)


def run(arguments: argparse.Namespace) -> Status:
    saved = scenario_file.load(arguments.file)
    overrides = Overrides.of(vars(arguments))
    target = saved.target(
        arguments.target, arguments.like, arguments.python, arguments.memory_cap, overrides
    )
    named = {name: values[0] for name, values in overrides.options.items()}
    own_options = {name: named.get(name, each) for name, each in saved.scenario.own_options.items()}
    scenario = replace(saved.scenario, own_options=own_options)
    reports = ReportFiles(arguments, {"the scenario": arguments.file, **source_of(target)})
    out = console()
    out.print(escape(f"Replaying {arguments.file}: importing {target.name} in {target.python}"))
    results: list[Result] = []
    wall_clock = arguments.wall_clock
    if wall_clock is None:
        wall_clock = nearest_settings().get("wall_clock", False)

    def show(report: Report) -> None:
        failed = [result for result in report.results if result.verdict is Verdict.FAIL]
        if failed:
            out.print(textwrap.indent(explain(failed[0]), "  "))
        reasons = (f"{e.verdict}: {e.reason}" for e in report.results if e.reason)
        for reason in dict.fromkeys(reasons):
            out.print(reason)
        out.print(f"reproduced {len(failed)} of {len(report.results)}", style="bold")

    with (
        Guard(target, fresh=True, wall_clock=wall_clock) as guard,
        Confirmations(guard) as confirmations,
        Triage(guard, 1, seconds=0, scripts=reports.shows_scripts) as triage,
    ):

        def report_with(causes: list[Cause]) -> Report:
            return report_of(guard, (entry_for(result, guard) for result in results), causes)

        def report_so_far() -> Report:
            return report_with(triage.causes_so_far(results, Baseline()))

        if guard.capabilities.caveats:
            out.print(guard.capabilities.caveats)
        with reports.saving(report_so_far, show):
            with Progress(out) as progress:
                for count in range(1, arguments.times + 1):
                    results.append(guard.judge(scenario, "replay"))
                    confirmations.begin(results[-1])
                    progress.update(count, arguments.times, f"{count} of {arguments.times}")
            draft = report_so_far()
            reports.write_draft(draft, draft.status)
            results[:] = confirmations.settle(results)
            report = report_with(triage.causes(results, Baseline()))
            interruption.begin_saving()
        reports.conclude(report, report.status, show)
    return report.status
