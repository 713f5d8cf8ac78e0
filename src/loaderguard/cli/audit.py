"""Run your training job unchanged, and see whether the right data reaches the model."""

import argparse
from pathlib import Path

from ..core.errors import UsageError
from ..engine import events
from ..engine.audit import audit
from ..engine.report_files import ReportFiles
from ..judge.audit.experiments import Limits
from ..render.bugs import headline_of
from ..render.loaders import summary_lines
from .arguments import add_report_arguments, positive, report_paths
from .job import HANG_AFTER, JobPrinter, add_ending_arguments, end_as_the_job_did, prepare, printing

_FOR_A_COMMAND = ("after", "records", "kill", "keep_running")
_FOR_A_FUNCTION = ("python", "batches", "seconds", "workers", "world_size")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [OPTION ...] (-- COMMAND [ARG ...] | FILE.py:NAME)"
    parser.add_argument(
        "target",
        metavar="FILE.py:NAME",
        nargs="?",
        help="in place of a command, a function that returns a loader or dataset to experiment "
        "on; it is given whichever of num_workers, rank and world_size it names",
    )
    parser.add_argument(
        "--hang-after",
        metavar="SECONDS",
        type=positive(float),
        help="so long with no progress is reported as a hang "
        f"(default: {HANG_AFTER:g}, and {Limits.hang_after:g} for a function)",
    )
    add_report_arguments(parser)
    job = parser.add_argument_group("with a command")
    job.add_argument(
        "--after", metavar="REPORT.json", type=Path, help="this run resumes the one of that report"
    )
    job.add_argument(
        "--records",
        metavar="DIR",
        type=Path,
        help="keep the records here, so that `loaderguard report DIR` can judge several machines",
    )
    add_ending_arguments(job)
    function = parser.add_argument_group("with a function")
    function.add_argument(
        "--python", metavar="EXE", help="the interpreter that runs the loader (3.7 or newer)"
    )
    for flag, metavar, kind, meaning in (
        ("batches", "N", int, f"read at most so many in an epoch (default: {Limits.batches})"),
        ("seconds", "SECONDS", float, f"read for about so long (default: {Limits.seconds:g})"),
        ("workers", "N", int, "(default: the loader's own, and at least 2)"),
        ("world-size", "N", int, "(default: the function's own, and at least 2)"),
    ):
        function.add_argument(f"--{flag}", metavar=metavar, type=positive(kind), help=meaning)


def run(arguments: argparse.Namespace) -> int:
    command, target = arguments.command, arguments.target
    if bool(command) == bool(target) or (target and ":" not in target.rstrip(":")):
        raise UsageError(
            "give either a command, as in `audit -- python train.py`, or the function that "
            "returns your loader, as in `audit train.py:make_loader`"
        )
    for name in _FOR_A_FUNCTION if command else _FOR_A_COMMAND:
        if getattr(arguments, name):
            form = "FILE.py:NAME" if command else "-- COMMAND"
            raise UsageError(f"--{name.replace('_', '-')} is only for `audit {form}`")
    if command:
        return _audit_the_command(arguments)
    from .audit_function import audit_the_function  # A job's start should not wait for this import.

    return audit_the_function(arguments)


def _audit_the_command(arguments: argparse.Namespace) -> int:
    # A resumed run may well write its report over the one that it was given.
    settings, reports = prepare(arguments), ReportFiles(report_paths(arguments), {})
    options = {"after": arguments.after, "records": arguments.records}
    return end_as_the_job_did(audit(arguments.command, settings, reports, _Printer(), **options))


class _Printer(JobPrinter):
    def __call__(self, event: events.Event) -> None:
        super().__call__(event)
        if isinstance(event, events.Finished):
            with printing() as out:
                for line in summary_lines(event.report):
                    out.print(line)
                out.print(f"\nloaderguard: {headline_of(event.report)}", style="bold")
