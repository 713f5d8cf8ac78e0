"""Follows a job from its start to what it leaves behind. Only `--kill` makes it signal anything."""

import contextlib
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass

from ..contract import Contract
from ..judge.checkers.ending import describe_status
from ..judge.diagnosis import Diagnosis
from ..observe.linux import procfs
from ..observe.progress import Progress
from ..observe.snapshot import Snapshot
from . import aftermath
from .ending import end
from .exit_output import ExitOutput
from .hangs import Evidence, HangDetector
from .job import Job
from .outcome import Listener, Outcome
from .pacer import Pacer

_TICK_SECONDS = 0.25
_LAST_TICK_SECONDS = 0.02
_LOOK_SECONDS = 1.0
_LAST_WORDS_SECONDS = 3.0
"""How long the watcher has to finish once the user has told us to go."""
_SAVING_SECONDS = 30.0
"""A job that still moves so long after it was told to end is doing more than saving."""
_LEFT_RUNNING = {
    Evidence.ONLY_SLEEPS: "the job is left running. It may be polling for something that never "
    "comes, or taking steps that show no work",
    Evidence.NO_PROGRESS: "the job is left running, and may only be in a long wait",
    Evidence.DEADLOCK: "the job is left running. With --kill it would have been ended",
}


@dataclass(frozen=True)
class Policy:
    hang_after: float
    kill: bool
    grace: float


def watch(command: Sequence[str], policy: Policy, listener: Listener) -> Outcome:
    """The watcher has a thread of its own, so the job is served even if it fails or is stuck."""
    shared_files = aftermath.SharedFiles()
    job = Job(command)
    outcomes = []

    def observe() -> None:
        try:
            outcomes.append(_Watcher(job, policy, listener, shared_files).run())
        except Exception as error:
            listener.remark(f"watch has failed, and the job goes on unwatched: {error!r}")

    watcher = threading.Thread(target=observe, daemon=True)
    with contextlib.closing(job):
        try:
            watcher.start()
        except RuntimeError as error:
            listener.remark(f"the job goes on unwatched: {error}")
        while job.status is None:
            job.attend(_TICK_SECONDS)
        while watcher.is_alive() and not job.is_abandoned:
            job.attend(_LAST_TICK_SECONDS)
        if watcher.is_alive():
            watcher.join(_LAST_WORDS_SECONDS)
    return outcomes[0] if outcomes else Outcome(status=job.status)


class _Watcher:
    def __init__(
        self, job: Job, policy: Policy, listener: Listener, shared_files: aftermath.SharedFiles
    ) -> None:
        self._job, self._policy, self._listener = job, policy, listener
        self._shared_files = shared_files
        shared_files.note_processes([job.pid])
        pause = min(_LOOK_SECONDS, policy.hang_after / 4)
        self._hangs = HangDetector(
            job.members, job.pid, policy.hang_after, job.streams, listener.remark, pause
        )
        self._output = ExitOutput(job.relay, self._hangs.stacks)
        self._tracing = Pacer()
        self._hang: Diagnosis | None = None
        self._evidence = Evidence.NONE
        """The strongest evidence for `_hang` that has been reported."""

    def run(self) -> Outcome:
        job = self._job
        while not job.has_ended.is_set():
            if self._hangs.is_due:
                evidence = self._hangs.look()
                if self._policy.kill and evidence >= Evidence.NO_PROGRESS and job.status is None:
                    return self._end_the_hang()
                self._follow(evidence)
                self._shared_files.note_processes(self._hangs.now.resident)
                self._output.follow(list(self._hangs.now.resident))
            job.has_ended.wait(_TICK_SECONDS)
            self._trace_shared_files()
        assert job.status is not None
        if self._hang is not None:
            fails_of_it = bool(job.status) and self._evidence is Evidence.DEADLOCK
            if job.status < 0 or fails_of_it or self._was_told_to_end_lately():
                return Outcome([self._hang], job.status)
            self._withdraw(f"the job {describe_status(job.status)}")
        # A job that has failed, or has been told to end, has had no chance to tidy up.
        if job.status or job.told_to_end_at is not None:
            return Outcome(status=job.status)
        return Outcome(self._what_is_left(), job.status)

    def _follow(self, evidence: Evidence) -> None:
        if evidence > self._evidence:
            self._hang, self._evidence = self._hangs.diagnosis(), evidence
            self._listener.found(self._hang, is_certain=evidence is Evidence.DEADLOCK)
            self._listener.notice(_LEFT_RUNNING[evidence])
        # A handler that saves a checkpoint moves the job, and does not show that it was sound.
        elif self._hang and evidence is Evidence.NONE and not self._was_told_to_end_lately():
            self._withdraw("the job has moved again")

    def _withdraw(self, reason: str) -> None:
        self._hang, self._evidence = None, Evidence.NONE
        self._listener.withdrawn(f"{reason}, so that suspicion is withdrawn")

    def _was_told_to_end_lately(self) -> bool:
        told_at = self._job.told_to_end_at
        return told_at is not None and time.monotonic() - told_at < _SAVING_SECONDS

    def _end_the_hang(self) -> Outcome:
        hang = self._hangs.diagnosis()
        self._listener.found(hang, is_certain=True)
        self._end("the job has been ended")
        return Outcome([hang])

    def _end(self, when_done: str) -> None:
        self._listener.notice(f"sending SIGTERM, and SIGKILL after {self._policy.grace:g} s")
        survivors = end(self._job, self._policy.grace)
        self._listener.remark(f"{_named(survivors)} could not be ended" if survivors else when_done)
        if detached := list(procfs.snapshot_of(self._job.members.detached()).resident):
            self._listener.remark(f"{_named(detached)} had been detached, and is left running")

    def _trace_shared_files(self) -> None:
        if self._tracing.is_due and self._shared_files.are_to_be_traced():
            with self._tracing.spending():
                self._shared_files.trace(self._job.members.own())

    def _what_is_left(self) -> list[Diagnosis]:
        job, ended_at = self._job, time.monotonic()
        found = []
        if left := self._wait_for_the_rest():
            found.append(aftermath.orphans(self._hangs.stacks.read(left.resident)))
            self._listener.found(found[0], is_certain=True)
            if self._policy.kill:
                self._end("the processes that were left have been ended")
            else:
                self._listener.remark(f"{_named(list(left.resident))} is left running")
        job.relay.finish()
        found += self._output.check(ended_at)
        if not job.members.left_behind():
            found += self._shared_files.check(job.members.detached())
        return found

    def _wait_for_the_rest(self) -> Snapshot | None:
        """Workers take some seconds to notice that they are alone, and a child may still work."""
        job, linger = self._job, Contract().linger
        started = procfs.snapshot_of(job.members.left_behind())
        progress = Progress(started, job.pid)
        longest = max(linger, self._policy.hang_after)
        while (now := procfs.snapshot_of(job.members.left_behind())).threads:
            self._shared_files.note_processes(now.resident)
            progress.extend(now)
            if now.time - progress.latest >= linger or now.time - started.time >= longest:
                return now
            if job.is_abandoned:
                break
            time.sleep(_TICK_SECONDS)
            self._trace_shared_files()
        return None


def _named(pids: Sequence[int]) -> str:
    return f"{'each of the processes' if len(pids) > 1 else 'process'} {', '.join(map(str, pids))}"
