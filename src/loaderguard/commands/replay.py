"""Play a scenario file. This imports, and so runs, the target that the file names."""

import argparse
import textwrap
from dataclasses import replace
from pathlib import Path

from .. import scenario_file
from ..explain import explain, harmless
from ..findings import Result, Verdict
from ..guard import Guard
from ..reports import Run
from ..status import Status
from . import shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", type=Path)
    parser.add_argument(
        "--times",
        metavar="N",
        type=shared.positive(int),
        default=1,
        help="each in a new interpreter (default: 1)",
    )
    parser.add_argument("--target", metavar="TARGET", help="instead of the one that the file names")
    shared.add_target_options(parser)
    shared.add_report_arguments(parser)


def run(arguments: argparse.Namespace) -> Status:
    saved = scenario_file.load(arguments.file)
    target = saved.target(arguments.target, arguments.like, arguments.python)
    target = replace(target, memory_cap=arguments.memory_cap or target.memory_cap)
    reports = shared.reports_from(arguments)
    out = shared.console()
    out.print(harmless(f"Replaying {arguments.file}: importing {target.name} in {target.python}"))
    results: list[Result] = []
    with shared.Progress(out) as progress, Guard(target, fresh=True) as guard:
        while len(results) < arguments.times:
            results.append(guard.judge(saved.scenario, "replay"))
            progress.update(len(results), arguments.times, f"{len(results)} of {arguments.times}")
    failed = [result for result in results if result.verdict is Verdict.FAIL]
    if failed:
        out.print(textwrap.indent(explain(failed[0]), "  "))
    for remark in dict.fromkeys(
        f"{each.verdict}: {each.reason}" for each in results if each.reason
    ):
        out.print(harmless(remark))
    out.print(f"reproduced {len(failed)} of {len(results)}", style="bold")
    report = Run(guard, results)
    reports.write(report)
    return report.status
