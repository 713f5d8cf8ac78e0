"""Run a command unchanged, and report a hang, a traceback at exit, or what it leaves behind."""

import argparse
import contextlib
import gc
import os
import shlex
import signal
import sys
import textwrap
from collections.abc import Iterator

from rich.console import Console

from ..core.errors import UsageError
from ..files.report import Report
from ..judge.diagnosis import Diagnosis
from ..judge.status import Status
from ..render.bugs import as_text, heading_of
from ..run.job_report import report_on_job
from ..watch.look import look_at
from ..watch.outcome import Outcome
from ..watch.watcher import Policy, watch
from .arguments import positive
from .console import console
from .report_files import ReportFiles, add_report_arguments

_HANG_AFTER = 60.0
_GRACE = 30.0
_SIGNALLED = 128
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
    gc.freeze()  # Collecting what the imports made would be a good part of what this costs.
    teller = _Teller(shlex.join(command) or f"process {arguments.pid}", ReportFiles(arguments, {}))
    if arguments.pid:
        outcome = look_at(arguments.pid, arguments.hang_after, teller)
    else:
        policy = Policy(arguments.hang_after or _HANG_AFTER, arguments.kill, arguments.grace)
        outcome = watch(command, policy, teller)
    teller.finish(outcome)
    if outcome.status == -signal.SIGINT and not outcome.diagnoses:
        # A shell ends its loop or script only if the command itself has died of Ctrl-C.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
        signal.raise_signal(signal.SIGINT)
    return _status_of(outcome)


def _status_of(outcome: Outcome) -> int:
    if outcome.diagnoses:
        return Status.FINDINGS
    if outcome.status is None:
        return Status.INCONCLUSIVE if outcome.is_in_doubt else Status.CLEAN
    return outcome.status if outcome.status >= 0 else _SIGNALLED - outcome.status


class _Teller:
    """Prints and saves what `watch` sees. A failure to do either never reaches the job."""

    def __init__(self, name: str, files: ReportFiles) -> None:
        self._name, self._files = name, files
        self._remarks: list[str] = []
        self._bugs_shown: set[str] = set()

    def remark(self, text: str) -> None:
        if text not in self._remarks:
            self._remarks.append(text)
            self.notice(text)

    def notice(self, text: str) -> None:
        with _printing() as out:
            out.print(f"loaderguard: {text}")

    def found(self, diagnosis: Diagnosis, *, is_certain: bool) -> None:
        outcome = Outcome([diagnosis], is_running=True)
        self._save(outcome)
        self._show(self._report(outcome), is_certain=is_certain)

    def withdrawn(self, text: str) -> None:
        self._bugs_shown.clear()
        self._save(Outcome(is_running=True))
        self.notice(text)

    def finish(self, outcome: Outcome) -> None:
        self._save(outcome)
        self._show(self._report(outcome), is_certain=True)

    def _report(self, outcome: Outcome) -> Report:
        return report_on_job(self._name, outcome.diagnoses, self._remarks, outcome.to_json())

    def _save(self, outcome: Outcome) -> None:
        try:
            self._files.write(self._report(outcome), _status_of(outcome))
        except (OSError, UsageError) as error:
            self.notice(f"the report could not be written: {error}")

    def _show(self, report: Report, *, is_certain: bool) -> None:
        for bug in report.bugs:
            if bug.id in self._bugs_shown:
                continue
            if is_certain:
                self._bugs_shown.add(bug.id)
            label = f"BUG {len(self._bugs_shown)}," if is_certain else "Suspected"
            with _printing() as out:
                style = "bold red" if is_certain else "yellow"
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
