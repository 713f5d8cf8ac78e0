"""Play a scenario file. This imports, and so runs, the target that the file names."""

import argparse
import textwrap
from dataclasses import replace
from pathlib import Path

from ..files import scenario_file
from ..files.baseline import Baseline
from ..files.settings import nearest_settings
from ..findings import Result, Verdict
from ..judge.status import Status
from ..render.text import escape, explain
from ..run.confirmation import Confirmations
from ..run.guard import Guard
from ..targets.overrides import Overrides
from ..triage.reporting import entry_for, report_of
from ..triage.triage import Triage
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
    with (
        Progress(out) as progress,
        Guard(target, fresh=True, wall_clock=wall_clock) as guard,
        Confirmations(guard) as confirmations,
    ):
        if guard.capabilities.caveats:
            out.print(escape(guard.capabilities.caveats))
        while len(results) < arguments.times:
            results.append(guard.judge(scenario, "replay"))
            confirmations.begin(results[-1])
            progress.update(len(results), arguments.times, f"{len(results)} of {arguments.times}")
        results = confirmations.settle(results)
        with Triage(guard, 1, seconds=0, scripts=reports.shows_scripts) as triage:
            causes = triage.causes(results, Baseline())
    failed = [result for result in results if result.verdict is Verdict.FAIL]
    if failed:
        out.print(textwrap.indent(explain(failed[0]), "  "))
    for remark in dict.fromkeys(
        f"{each.verdict}: {each.reason}" for each in results if each.reason
    ):
        out.print(escape(remark))
    out.print(f"reproduced {len(failed)} of {len(results)}", style="bold")
    report = report_of(guard, (entry_for(each, guard) for each in results), causes)
    reports.write(report, report.status)
    return report.status
