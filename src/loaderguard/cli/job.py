"""What `watch` and `audit` share: the options of a job, and printing beside its own output."""

import argparse
import contextlib
import os
import signal
import sys
import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..core.errors import UsageError
from ..engine import events
from ..engine.job import WatchSettings
from ..files.report import Report
from ..render.bugs import as_text, heading_of
from .arguments import positive

if TYPE_CHECKING:
    from rich.console import Console

HANG_AFTER = 60.0
_GRACE = 30.0
_STDERR = 2


def add_ending_arguments(parser: argparse._ActionsContainer) -> None:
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


def _seconds(text: str) -> float:
    return float(text) and positive(float)(text)


def prepare(arguments: argparse.Namespace) -> WatchSettings:
    if not sys.platform.startswith("linux"):
        raise UsageError("loaderguard watches a job through /proc, so it needs Linux")
    return WatchSettings(arguments.hang_after or HANG_AFTER, arguments.kill, arguments.grace)


def end_as_the_job_did(last: events.Finished) -> int:
    if last.report.extra["job_status"] == -signal.SIGINT and last.status == 128 + signal.SIGINT:
        # A shell ends its loop or script only if the command itself has died of Ctrl-C.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
        signal.raise_signal(signal.SIGINT)
    return last.status


class JobPrinter:
    def __init__(self) -> None:
        self._shown: set[str] = set()
        """The ids of the bugs that have been printed as certain, and still stand."""

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.Remark(text):
                with printing() as out:
                    out.print(f"loaderguard: {text}")
            case events.ReportChanged(report, certain):
                self._show(report, certain)
            case events.Finished(report):
                self._show(report, {bug.id for bug in report.bugs})

    def _show(self, report: Report, certain: set[str]) -> None:
        self._shown &= {bug.id for bug in report.bugs}
        for bug in report.bugs:
            if bug.id in self._shown:
                continue
            label, style = "Suspected", "yellow"
            if bug.id in certain:
                self._shown.add(bug.id)
                label, style = f"BUG {len(self._shown)},", "bold red"
            with printing() as out:
                out.print(f"\n{label} {bug.kind}: {bug.title}", style=style, end="")
                out.print(f" [{heading_of(bug)}]")
                out.print(textwrap.indent(as_text(bug), "  "))


@contextlib.contextmanager
def printing() -> Iterator["Console"]:
    """One write keeps a report whole among the job's lines. Standard error may have no reader."""
    from .console import console  # The job's start should not wait for this import.

    out = console(stderr=True)
    with out.capture() as captured:
        yield out
    with contextlib.suppress(OSError):
        os.write(_STDERR, captured.get().encode(out.encoding, "backslashreplace"))
