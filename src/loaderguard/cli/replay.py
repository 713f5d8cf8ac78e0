"""Run a scenario file. This imports the target that the file names, and so executes its code."""

import argparse
import textwrap
from dataclasses import replace
from pathlib import Path

from ..engine import events
from ..engine.replay import Replay, ReplaySettings
from ..engine.report_files import ReportFiles
from ..files import scenario_file
from ..files.report import Report
from ..files.settings import nearest_settings
from ..findings import Verdict
from ..render.text import explain
from ..targets.overrides import Overrides
from .arguments import (
    add_report_arguments,
    add_target_options,
    add_wall_clock_argument,
    positive,
    report_paths,
    source_of,
)
from .console import console
from .printer import Printer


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


def run(arguments: argparse.Namespace) -> int:
    saved = scenario_file.load(arguments.file)
    overrides = Overrides.of(vars(arguments))
    target = saved.target(
        arguments.target, arguments.like, arguments.python, arguments.memory_cap, overrides
    )
    named = {name: values[0] for name, values in overrides.options.items()}
    own_options = {
        name: named.get(name, value) for name, value in saved.scenario.own_options.items()
    }
    scenario = replace(saved.scenario, own_options=own_options)
    wall_clock = arguments.wall_clock
    if wall_clock is None:
        wall_clock = nearest_settings().get("wall_clock", False)
    inputs = {"the scenario": arguments.file, **source_of(target)}
    reports = ReportFiles(report_paths(arguments), inputs)
    console().print(f"Replaying {arguments.file}: importing {target.name} in {target.python}")
    settings = ReplaySettings(target, scenario, arguments.times, wall_clock)
    return Replay(settings, reports, _ReplayPrinter()).run()


class _ReplayPrinter(Printer):
    def _print_heading(self, event: events.Started) -> None:
        if event.capabilities.caveats:
            self._out.print(event.capabilities.caveats)

    def _print_summary(self, report: Report) -> None:
        results = report.results
        failed = [result for result in results if result.verdict is Verdict.FAIL]
        if failed:
            self._out.print(textwrap.indent(explain(failed[0]), "  "))
        reasons = (f"{result.verdict}: {result.reason}" for result in results if result.reason)
        for reason in dict.fromkeys(reasons):
            self._out.print(reason)
        self._out.print(f"reproduced {len(failed)} of {len(results)}", style="bold")
