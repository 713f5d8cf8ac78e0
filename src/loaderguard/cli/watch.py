"""Run a command unchanged, and report a hang, a traceback at exit, or what it leaves behind."""

import argparse
import gc
import shlex
import sys

from ..core.errors import UsageError
from ..judge.status import Status
from ..run.job_report import report_on_job
from ..watch.look import look_at
from ..watch.outcome import Outcome
from ..watch.watcher import Watcher
from .arguments import positive
from .console import console, print_bugs
from .report_files import ReportFiles, add_report_arguments

_HANG_AFTER = 60.0
_SIGNALLED = 128


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [OPTION ...] (-- COMMAND [ARG ...] | --pid PID)"
    parser.add_argument("command", nargs=argparse.REMAINDER, help="the job, after --")
    parser.add_argument(
        "--hang-after",
        metavar="SECONDS",
        type=positive(float),
        help=f"so long with no progress is a hang (default: {_HANG_AFTER:g})",
    )
    parser.add_argument(
        "--keep-running", action="store_true", help="report, but end no process of the job"
    )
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
    if not sys.platform.startswith("linux"):
        raise UsageError("loaderguard watches a job through /proc, so it needs Linux")
    gc.freeze()  # Collecting what the imports made would be a good part of what this costs.
    files = ReportFiles(arguments, {})
    name = shlex.join(command) or f"process {arguments.pid}"

    def tell(outcome: Outcome) -> None:
        report = report_on_job(name, outcome.diagnoses, outcome.remarks, outcome.to_json())
        out = console(stderr=True)
        print_bugs(out, report.bugs)
        for line in outcome.remarks:
            out.print(f"loaderguard: {line}")
        files.write(report, _status_of(outcome))

    if arguments.pid:
        outcome = look_at(arguments.pid, arguments.hang_after)
    else:
        hang_after = arguments.hang_after or _HANG_AFTER
        outcome = Watcher(command, hang_after, ends_the_job=not arguments.keep_running).run(tell)
    tell(outcome)
    return _status_of(outcome)


def _status_of(outcome: Outcome) -> int:
    if outcome.diagnoses:
        return Status.FINDINGS
    if outcome.status is None:
        return Status.INCONCLUSIVE if outcome.is_in_doubt else Status.CLEAN
    return outcome.status if outcome.status >= 0 else _SIGNALLED - outcome.status
