"""Follows a user's own job for `watch` and `audit`, and says what stands against it."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..core.errors import UsageError
from ..files.report import Report
from ..judge.checkers.ending import describe_status
from ..judge.job.history import Exited, JobHistory, Killing, OnlySlept, ToldToEnd
from ..judge.job.verdict import has_ended_well, judge_job, may_be_killed, standing_hang
from ..judge.observations import Deadlocked, Observation, PassedDeadline
from ..judge.status import Status
from ..observe.linux import process, procfs
from ..run.job.command import Job, exit_status_of
from ..run.job.ending import end
from ..run.job.watcher import Watcher
from ..run.job_report import report_on_job
from .events import Event, Finished, Listener, Remark, ReportChanged
from .report_files import ReportFiles

_LEFT_RUNNING = {
    OnlySlept: "the job is left running. It may be polling for something that never comes, or "
    "taking steps that show no work",
    PassedDeadline: "the job is left running, and may only be in a long wait",
    Deadlocked: "the job is left running. With --kill it would have been ended",
}


@dataclass(frozen=True)
class WatchSettings:
    hang_after: float
    kill: bool
    grace: float


class JobRun:
    def __init__(self, name: str, reports: ReportFiles, listener: Listener) -> None:
        self.history = JobHistory(working_folder=process.working_folder_of(os.getpid()))
        self._name = name
        self._reports = reports
        self._listener = listener
        self._remarks: list[str] = []
        """Those that the report keeps."""
        self._hang_told: Observation | None = None

    def remark(self, text: str) -> None:
        if text not in self._remarks:
            self._remarks.append(text)
            self._emit(Remark(text))

    def _emit(self, event: Event) -> None:
        with contextlib.suppress(Exception):  # No fault of a listener may cost the job anything.
            self._listener(event)

    def run(
        self, command: Sequence[str], settings: WatchSettings, variables: Mapping[str, str]
    ) -> Finished:
        """Call this from the main thread, before any other is started."""
        with Job(command, variables) as job:
            try:
                self._follow(job, settings)
            except Exception as error:
                self.remark(f"watch has failed, and the job goes on unwatched: {error!r}")
                self.history = JobHistory([Exited(job.wait())])
        return self.finish()

    def _after_a_look(self) -> None:
        """An audit reads the job's records here."""

    def _follow(self, job: Job, settings: WatchSettings) -> None:
        watcher = Watcher(job, self.history, settings.hang_after, self.remark)
        for _ in watcher.until_the_exit():
            if settings.kill and may_be_killed(self.history) and job.status is None:
                self._tell_of_the_change(is_certain=True)
                self._kill(job, watcher, settings.grace, "the job has been ended")
                return
            self._tell_of_the_hang("the job has moved again")
            self._after_a_look()
        self._tell_of_the_hang(f"the job {describe_status(job.wait())}")
        if standing_hang(self.history) or not has_ended_well(self.history):
            return
        if outlived := watcher.wait_for_the_rest():
            self._tell_of_the_change(is_certain=True)
            if settings.kill:
                ended = "the processes that were left have been ended"
                self._kill(job, watcher, settings.grace, ended)
            else:
                self.remark(f"{_named([stack.pid for stack in outlived.stacks])} is left running")
        watcher.record_what_is_left()

    def finish(self, if_still_running: Status = Status.CLEAN) -> Finished:
        report = self._report()
        last = Finished(report, self._status(report, if_still_running))
        try:
            self._reports.write(report, last.status)
        except UsageError as error:
            self._emit(Remark(f"the report could not be written: {error}"))
        self._emit(last)
        return last

    def _tell_of_the_hang(self, if_withdrawn: str) -> None:
        if (hang := standing_hang(self.history)) is self._hang_told:
            return
        self._hang_told = hang
        self._tell_of_the_change(is_certain=isinstance(hang, Deadlocked))
        withdrawal = f"{if_withdrawn}, so that suspicion is withdrawn"
        self._emit(Remark(withdrawal if hang is None else _LEFT_RUNNING[type(hang)]))

    def _kill(self, job: Job, watcher: Watcher, grace: float, when_done: str) -> None:
        self._emit(Remark(f"sending SIGTERM, and SIGKILL after {grace:g} s"))
        watcher.record(Killing())
        survivors = end(job, grace)
        self.remark(f"{_named(survivors)} could not be ended" if survivors else when_done)
        if detached := list(procfs.snapshot_of(job.members.detached()).resident):
            self.remark(f"{_named(detached)} had been detached, and is left running")

    def _tell_of_the_change(self, *, is_certain: bool) -> None:
        """`is_certain` is about what `watch` itself has seen."""
        report = self._write_a_draft()
        certain = {bug.id for bug in report.bugs} if is_certain else self._certain_bugs()
        self._emit(ReportChanged(report, certain))

    def _certain_bugs(self) -> set[str]:
        return set()

    def _write_a_draft(self) -> Report:
        report = self._report()
        with contextlib.suppress(OSError):  # An error in writing the last report is told.
            self._reports.write_draft(report, self._status(report, Status.CLEAN))
        return report

    def _report(self) -> Report:
        status = self.history.status
        was_killed = any(isinstance(event, Killing) for event in self.history.events)
        ending = "did not end by itself" if was_killed else "was still running"
        if status is not None:
            ending = describe_status(status)
        was_told_to_end = any(isinstance(event, ToldToEnd) for event in self.history.events)
        interrupted = was_told_to_end and bool(status)
        extra = {"summary": f"the job {ending}", "job_status": status, "interrupted": interrupted}
        return report_on_job(self._name, judge_job(self.history), self._remarks, extra)

    def _status(self, report: Report, if_still_running: Status) -> int:
        if report.bugs:
            return Status.FINDINGS
        status = self.history.status
        return if_still_running if status is None else exit_status_of(status)


def _named(pids: Sequence[int]) -> str:
    distinct = [*map(str, dict.fromkeys(pids))]
    return f"{'each of the processes' if len(distinct) > 1 else 'process'} {', '.join(distinct)}"
