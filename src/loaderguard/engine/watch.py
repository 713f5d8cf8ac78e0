"""`watch`: runs or looks at a user's own job, and says what stands against it as that changes."""

import os
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..core.errors import UsageError
from ..files.report import Report
from ..judge.checkers.ending import describe_status
from ..judge.job.history import Exited, JobHistory, Killing, OnlySlept
from ..judge.job.verdict import (
    diagnose_hang,
    has_ended_well,
    judge_job,
    may_be_killed,
    standing_hang,
)
from ..judge.observations import Deadlocked, Observation, PassedDeadline
from ..judge.status import Status
from ..observe.linux import process, procfs
from ..observe.py_spy import FORBIDDEN
from ..render.stacks import in_brief
from ..run.job.command import Job, exit_status_of
from ..run.job.ending import end
from ..run.job.look import LOOK_SECONDS, State, look_at
from ..run.job.watcher import Watcher
from ..run.job_report import report_on_job
from ..subject import linux

_LEFT_RUNNING = {
    OnlySlept: "the job is left running. It may be polling for something that never comes, or "
    "taking steps that show no work",
    PassedDeadline: "the job is left running, and may only be in a long wait",
    Deadlocked: "the job is left running. With --kill it would have been ended",
}


@dataclass(frozen=True)
class Settings:
    hang_after: float
    kill: bool
    grace: float


@dataclass(frozen=True)
class Remark:
    text: str


@dataclass(frozen=True)
class ReportChanged:
    """The job may never end, so each report is to be shown and saved at once."""

    report: Report
    status: int
    is_certain: bool


@dataclass(frozen=True)
class Finished:
    report: Report
    status: int
    job_status: int | None


Event = Remark | ReportChanged | Finished


def watch(command: Sequence[str], settings: Settings) -> Iterator[Event]:
    """Call it from the main thread, before any other is started."""
    run = _Run(shlex.join(command))
    with Job(command) as job:
        try:
            yield from run.follow(job, settings)
        except Exception as error:
            run.remark(f"watch has failed, and the job goes on unwatched: {error!r}")
            yield from run.new_remarks()
            run.history = JobHistory([Exited(job.wait())])
    yield run.finished()


def look(pid: int, hang_after: float | None) -> Iterator[Event]:
    if not process.stat_of(pid).is_alive or pid == os.getpid():
        raise UsageError(f"--pid: there is no process {pid}")
    run, status = _Run(f"process {pid}"), Status.INCONCLUSIVE
    if not linux.descriptors(pid):
        run.remark(f"process {pid} cannot be judged, and {FORBIDDEN}")
    elif (seen := look_at(pid, hang_after, run.remark)).hang is None:
        doing = (
            "has ended" if seen.state is State.ENDED else "makes progress, or waits for its user"
        )
        run.remark(f"process {pid} {doing}")
        status = Status.CLEAN
    elif seen.state is State.STUCK:
        run.history.events.append(seen.hang)
    else:
        stacks = diagnose_hang(seen.hang, run.history.working_folder).finding.stacks
        run.remark(
            f"no progress for {hang_after or LOOK_SECONDS:g} s, but a sleep or a wait for another "
            "program may yet end. --hang-after looks longer\n"
            + "\n".join(in_brief(stacks, len(stacks)))
        )
    yield from run.new_remarks()
    yield run.finished(status)


class _Run:
    def __init__(self, name: str) -> None:
        self.history = JobHistory(working_folder=os.getcwd())
        self._name = name
        self._remarks: list[str] = []
        """Those that the report keeps."""
        self._remarks_told = 0
        self._hang_told: Observation | None = None

    def remark(self, text: str) -> None:
        if text not in self._remarks:
            self._remarks.append(text)

    def new_remarks(self) -> Iterator[Event]:
        new, self._remarks_told = self._remarks[self._remarks_told :], len(self._remarks)
        yield from map(Remark, new)

    def follow(self, job: Job, settings: Settings) -> Iterator[Event]:
        watcher = Watcher(job, self.history, settings.hang_after, self.remark)
        for _ in watcher.until_the_exit():
            yield from self.new_remarks()
            if settings.kill and may_be_killed(self.history) and job.status is None:
                yield self._changed(is_certain=True)
                yield from self._kill(job, watcher, settings.grace, "the job has been ended")
                return
            yield from self._tell_of_the_hang("the job has moved again")
        yield from self._tell_of_the_hang(f"the job {describe_status(job.wait())}")
        if standing_hang(self.history) or not has_ended_well(self.history):
            return
        if outlived := watcher.wait_for_the_rest():
            yield from self.new_remarks()
            yield self._changed(is_certain=True)
            if settings.kill:
                ended = "the processes that were left have been ended"
                yield from self._kill(job, watcher, settings.grace, ended)
            else:
                self.remark(f"{_named([stack.pid for stack in outlived.stacks])} is left running")
        watcher.record_what_is_left()
        yield from self.new_remarks()

    def finished(self, if_still_running: Status = Status.CLEAN) -> Finished:
        report = self._report()
        return Finished(report, self._status(report, if_still_running), self.history.status)

    def _tell_of_the_hang(self, if_withdrawn: str) -> Iterator[Event]:
        if (hang := standing_hang(self.history)) is self._hang_told:
            return
        self._hang_told = hang
        yield self._changed(is_certain=isinstance(hang, Deadlocked))
        withdrawal = f"{if_withdrawn}, so that suspicion is withdrawn"
        yield Remark(withdrawal if hang is None else _LEFT_RUNNING[type(hang)])

    def _kill(self, job: Job, watcher: Watcher, grace: float, when_done: str) -> Iterator[Event]:
        yield Remark(f"sending SIGTERM, and SIGKILL after {grace:g} s")
        watcher.record(Killing())
        survivors = end(job, grace)
        self.remark(f"{_named(survivors)} could not be ended" if survivors else when_done)
        if detached := list(procfs.snapshot_of(job.members.detached()).resident):
            self.remark(f"{_named(detached)} had been detached, and is left running")
        yield from self.new_remarks()

    def _changed(self, *, is_certain: bool) -> ReportChanged:
        report = self._report()
        return ReportChanged(report, self._status(report, Status.CLEAN), is_certain)

    def _report(self) -> Report:
        status = self.history.status
        was_killed = any(isinstance(event, Killing) for event in self.history.events)
        ending = "did not end by itself" if was_killed else "was still running"
        if status is not None:
            ending = describe_status(status)
        extra = {"summary": f"the job {ending}", "job_status": status}
        return report_on_job(self._name, judge_job(self.history), self._remarks, extra)

    def _status(self, report: Report, if_still_running: Status) -> int:
        if report.bugs:
            return Status.FINDINGS
        status = self.history.status
        return if_still_running if status is None else exit_status_of(status)


def _named(pids: Sequence[int]) -> str:
    distinct = [*map(str, dict.fromkeys(pids))]
    return f"{'each of the processes' if len(distinct) > 1 else 'process'} {', '.join(distinct)}"
