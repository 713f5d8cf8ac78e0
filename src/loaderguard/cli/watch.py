"""Run a command unchanged, and report a hang, a traceback at exit, or what it leaves behind."""

import argparse

from ..core.errors import UsageError
from ..engine.report_files import ReportFiles
from ..engine.watch import look, watch
from .arguments import add_report_arguments, positive, report_paths
from .job import HANG_AFTER, JobPrinter, add_ending_arguments, end_as_the_job_did, prepare


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [OPTION ...] (-- COMMAND [ARG ...] | --pid PID)"
    parser.add_argument("command", nargs=argparse.REMAINDER, help="the job, after --")
    parser.add_argument(
        "--hang-after",
        metavar="SECONDS",
        type=positive(float),
        help=f"so long with no progress is reported as a hang (default: {HANG_AFTER:g})",
    )
    add_ending_arguments(parser)
    parser.add_argument(
        "--pid",
        metavar="PID",
        type=positive(int),
        help="take one look at a job that is running already, and signal nothing",
    )
    add_report_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    command = arguments.command[arguments.command[:1] == ["--"] :]
    if bool(command) == bool(arguments.pid):
        raise UsageError("give either a command, as in `watch -- python train.py`, or --pid")
    if arguments.pid and arguments.kill:
        raise UsageError("--kill ends only a job that watch has started, and --pid only looks")
    settings, reports = prepare(arguments), ReportFiles(report_paths(arguments), {})
    if arguments.pid:
        return look(arguments.pid, arguments.hang_after, reports, JobPrinter()).status
    return end_as_the_job_did(watch(command, settings, reports, JobPrinter()))
