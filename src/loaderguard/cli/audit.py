"""Run your own loader or dataset with and without workers, and find what the workers break."""

import argparse

from ..audit.checks import VERDICT_WORDS
from ..audit.plays import Limits
from ..core.errors import UsageError
from ..engine.audit import Audit
from ..engine.report_files import ReportFiles
from ..files.report import Report
from ..findings import Verdict
from ..render.bugs import headline_of
from ..targets import resolve
from .arguments import (
    add_report_arguments,
    positive,
    report_paths,
    source_of,
)
from .console import console, print_bugs
from .printer import Printer


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "target",
        metavar="FILE.py:NAME",
        help="a function that returns the loader or dataset; it is given whichever of "
        "num_workers, rank and world_size it names",
    )
    parser.add_argument(
        "--python", metavar="EXE", help="the interpreter that runs the loader (3.7 or newer)"
    )
    for flag, metavar, kind, meaning in (
        ("batches", "N", int, "read at most so many in an epoch"),
        ("seconds", "SECONDS", float, "read for about so long in all, a tenth of it an epoch"),
        ("hang-after", "SECONDS", float, "so long with no sample and no batch is a hang"),
    ):
        default = getattr(Limits, flag.replace("-", "_"))
        parser.add_argument(
            f"--{flag}",
            metavar=metavar,
            type=positive(kind),
            default=default,
            help=f"{meaning} (default: {default:g})",
        )
    for flag, whose in (("workers", "the loader's own"), ("world-size", "the function's own")):
        parser.add_argument(
            f"--{flag}", metavar="N", type=positive(int), help=f"(default: {whose}, and at least 2)"
        )
    add_report_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    if ":" not in arguments.target.rstrip(":"):
        raise UsageError("name the function that returns your loader, as in train.py:make_loader")
    target = resolve(arguments.target, python=arguments.python)
    reports = ReportFiles(report_paths(arguments), source_of(target))
    limits = Limits(**{name: getattr(arguments, name) for name in Limits.__dataclass_fields__})
    budget = f"up to {limits.batches} batches an epoch, and about {limits.seconds:g} s of reading"
    console().print(f"Auditing {target.name}: {budget}")
    return Audit(target, limits, reports, _AuditPrinter()).run()


class _AuditPrinter(Printer):
    def _print_summary(self, report: Report) -> None:
        print_bugs(self._out, report.bugs)
        self._out.print()
        checks = report.extra["checks"]
        width = max(len(check["topic"]) for check in checks)
        for check in checks:
            verdict, doubts = VERDICT_WORDS[Verdict(check["verdict"])], "; ".join(check["doubts"])
            self._out.print(f"{check['topic']:<{width}}  {verdict:<11}  {doubts}".rstrip())
        self._out.print(f"\n{headline_of(report)} in {self._seconds:.1f} s", style="bold")
