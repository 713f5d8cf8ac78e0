"""Run your own loader or dataset with and without workers, and find what the workers break."""

import argparse
import contextlib
import time

from rich.console import Console

from ..audit.auditor import Auditor
from ..audit.checks import Check
from ..audit.plays import Limits, Plays
from ..core.errors import UsageError
from ..files.report import Report
from ..findings import Verdict
from ..judge.status import Status
from ..render.bugs import headline_of
from ..render.text import escape
from ..run.job_report import report_on_job
from ..targets import resolve
from . import interruption
from .arguments import positive, source_of
from .console import Progress, console, print_bugs
from .report_files import ReportFiles, add_report_arguments

_WORDS = {
    Verdict.PASS: "pass",
    Verdict.FAIL: "fail",
    Verdict.INCONCLUSIVE: "in part",
    Verdict.UNSUPPORTED: "not checked",
}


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


def run(arguments: argparse.Namespace) -> Status:
    if ":" not in arguments.target.rstrip(":"):
        raise UsageError("name the function that returns your loader, as in train.py:make_loader")
    target = resolve(arguments.target, python=arguments.python)
    files = ReportFiles(arguments, dict(source_of(target)))
    limits = Limits(**{name: getattr(arguments, name) for name in Limits.__dataclass_fields__})
    out, started = console(), time.monotonic()
    budget = f"up to {limits.batches} batches an epoch, and about {limits.seconds:g} s of reading"
    out.print(escape(f"Auditing {target.name}: {budget}"))
    progress = Progress(out)
    plays = Plays(target, limits, lambda spent, text: progress.update(spent, limits.seconds, text))
    auditor = Auditor(plays)

    def report_so_far() -> Report:
        auditor.skip_the_rest("the audit ended first")
        checks = list(auditor.checks.values())
        return report_on_job(
            target.name,
            (diagnosis for check in checks for diagnosis in check.diagnoses),
            [f"{check.topic}: {doubt}" for check in checks for doubt in check.doubts],
            {"summary": _summary(checks), "checks": [check.to_json() for check in checks]},
            auditor.versions,
        )

    def show(report: Report) -> None:
        print_bugs(out, report.bugs)
        _print_checks(out, list(auditor.checks.values()))
        out.print(f"\n{headline_of(report)} in {time.monotonic() - started:.1f} s", style="bold")

    with contextlib.closing(plays):
        with files.saving(report_so_far, show), progress:
            auditor.run()
            interruption.begin_saving()
        report = report_so_far()
        status = Status.CLEAN if auditor.is_conclusive else Status.INCONCLUSIVE
        status = Status.FINDINGS if report.bugs else status
        files.conclude(report, status, show)
    return status


def _summary(checks: list[Check]) -> str:
    verdicts = [each.verdict for each in checks]
    return ", ".join(f"{verdicts.count(v)} {word}" for v, word in _WORDS.items() if v in verdicts)


def _print_checks(out: Console, checks: list[Check]) -> None:
    out.print()
    width = max(len(each.topic) for each in checks)
    for each in checks:
        line = f"{each.topic:<{width}}  {_WORDS[each.verdict]:<11}  {'; '.join(each.doubts)}"
        out.print(escape(line.rstrip()))
