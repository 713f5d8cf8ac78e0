"""Run a command unchanged, and report a hang, a traceback at exit, or what it leaves behind."""

import argparse
import contextlib
import functools
import os
import signal
import sys
import textwrap
from collections.abc import Iterator

from rich.console import Console

from ..core.errors import UsageError
from ..engine import events
from ..engine.report_files import ReportFiles
from ..engine.watch import WatchSettings, look, watch
from ..files.report import Report
from ..render.bugs import as_text, heading_of
from .arguments import add_report_arguments, positive, report_paths
from .console import console

_HANG_AFTER = 60.0
_GRACE = 30.0
_STDERR = 2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [OPTION ...] (-- COMMAND [ARG ...] | --pid PID)"
    parser.add_argument("command", nargs=argparse.REMAINDER, help="the job, after --")
    parser.add_argument(
        "--hang-after",
        metavar="SECONDS",
        type=positive(float),
        help=f"so long with no progress is reported as a hang (default: {_HANG_AFTER:g})",
    )
    ending = parser.add_mutually_exclusive_group()
    ending.add_argument(
        "--keep-running", action="store_true", help="report, and end no process (the default)"
    )
    ending.add_argument(
        "--kill", action="store_true", help="end a job that is judged hung, and what a job leaves"
    )
    parser.add_argument(
        "--grace",
        metavar="SECONDS",
        type=_seconds,
        default=_GRACE,
        help=f"with --kill, the time from SIGTERM to SIGKILL (default: {_GRACE:g})",
    )
    parser.add_argument(
        "--pid",
        metavar="PID",
        type=positive(int),
        help="take one look at a job that is running already, and signal nothing",
    )
    add_report_arguments(parser)


def _seconds(text: str) -> float:
    return float(text) and positive(float)(text)


def run(arguments: argparse.Namespace) -> int:
    command = arguments.command[arguments.command[:1] == ["--"] :]
    if bool(command) == bool(arguments.pid):
        raise UsageError("give either a command, as in `watch -- python train.py`, or --pid")
    if arguments.pid and arguments.kill:
        raise UsageError("--kill ends only a job that watch has started, and --pid only looks")
    if not sys.platform.startswith("linux"):
        raise UsageError("loaderguard watches a job through /proc, so it needs Linux")
    reports, emit = ReportFiles(report_paths(arguments), {}), functools.partial(_print, set())
    if arguments.pid:
        return look(arguments.pid, arguments.hang_after, reports, emit).status
    settings = WatchSettings(arguments.hang_after or _HANG_AFTER, arguments.kill, arguments.grace)
    last = watch(command, settings, reports, emit)
    if last.report.extra["job_status"] == -signal.SIGINT and not last.report.bugs:
        # A shell ends its loop or script only if the command itself has died of Ctrl-C.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
        signal.raise_signal(signal.SIGINT)
    return last.status


def _print(shown: set[str], event: events.Event) -> None:
    match event:
        case events.Remark(text):
            with _printing() as out:
                out.print(f"loaderguard: {text}")
        case events.ReportChanged(report, is_certain):
            _show(report, shown, is_certain=is_certain)
        case events.Finished(report):
            _show(report, shown, is_certain=True)


def _show(report: Report, shown: set[str], *, is_certain: bool) -> None:
    """`shown` has the ids of the bugs that have been printed as certain, and still stand."""
    shown &= {bug.id for bug in report.bugs}
    for bug in report.bugs:
        if bug.id in shown:
            continue
        if is_certain:
            shown.add(bug.id)
        label, style = (f"BUG {len(shown)},", "bold red") if is_certain else ("Suspected", "yellow")
        with _printing() as out:
            out.print(f"\n{label} {bug.kind}: {bug.title}", style=style, end="")
            out.print(f" [{heading_of(bug)}]")
            out.print(textwrap.indent(as_text(bug), "  "))


@contextlib.contextmanager
def _printing() -> Iterator[Console]:
    """One write keeps a report whole among the job's lines. Standard error may have no reader."""
    out = console(stderr=True)
    with out.capture() as captured:
        yield out
    with contextlib.suppress(OSError):
        os.write(_STDERR, captured.get().encode(out.encoding, "backslashreplace"))
