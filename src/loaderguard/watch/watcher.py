"""Follows a job from its start to what it leaves behind."""

import time
from collections.abc import Callable, Sequence

from ..contract import Contract
from ..judge.diagnosis import Diagnosis
from ..observe.progress import Progress
from ..observe.snapshot import Snapshot
from . import aftermath
from .exit_output import ExitOutput
from .hangs import HangDetector
from .job import Job
from .outcome import Outcome
from .pacer import Pacer

_TICK_SECONDS = 0.25
_LOOK_SECONDS = 1.0


class Watcher:
    def __init__(self, command: Sequence[str], hang_after: float, *, ends_the_job: bool) -> None:
        self._shared_files = aftermath.SharedFiles()
        self._job = job = Job(command)
        self._shared_files.note_processes([job.pid])
        self._hang_after, self._ends_the_job = hang_after, ends_the_job
        pause = min(_LOOK_SECONDS, hang_after / 4)
        self._hangs = HangDetector(job.snapshot, job.pid, hang_after, job.streams, pause)
        self._output = ExitOutput(job.relay, self._hangs.stacks)
        self._tracing = Pacer()

    def run(self, on_hang: Callable[[Outcome], None]) -> Outcome:
        """`on_hang` is told of a hang at once if the job is left to run on."""
        try:
            hang = self._wait_for_a_hang()
            if hang is None:
                return self._after_the_exit()
            if self._ends_the_job:
                self._job.end()
                return self._outcome([hang], None, "the job has been ended")
            on_hang(self._outcome([hang], None, "the job is left running"))
            while self._job.status is None:
                self._tick()
            if self._job.status or self._job.was_signalled:
                return self._outcome([hang], self._job.status)
            return self._after_the_exit("the job went on after all, so that was no hang")
        finally:
            self._job.close()

    def _wait_for_a_hang(self) -> Diagnosis | None:
        while self._job.status is None:
            if self._hangs.is_due:
                if hang := self._hangs.look():
                    return hang
                self._shared_files.note_processes(self._hangs.now.resident)
                self._output.follow(list(self._hangs.now.resident))
            self._tick()
        return None

    def _tick(self) -> bool:
        """Whether a signal has come."""
        has_a_signal = self._job.wait(_TICK_SECONDS)
        if self._tracing.is_due and self._shared_files.are_to_be_traced():
            with self._tracing.spending():
                self._shared_files.trace(self._job.pids())
        return has_a_signal

    def _after_the_exit(self, *remarks: str) -> Outcome:
        job, ended_at = self._job, time.monotonic()
        # A job that has failed, or has been told to stop, has had no chance to tidy up.
        if job.status or job.was_signalled:
            return self._outcome([], job.status, *remarks)
        found = []
        if left := self._wait_for_the_rest():
            found.append(aftermath.orphans(self._hangs.stacks.read(left.resident)))
            if self._ends_the_job:
                job.end()
                remarks += ("the processes that were left have been ended",)
        job.relay.finish()
        found += self._output.check(ended_at)
        found += self._shared_files.check() if left is None or self._ends_the_job else []
        return self._outcome(found, job.status, *remarks)

    def _wait_for_the_rest(self) -> Snapshot | None:
        """Workers take some seconds to notice that they are alone, and a helper may still work."""
        linger, started = Contract().linger, self._job.snapshot()
        progress = Progress(started, self._job.pid)
        while (now := self._job.snapshot()).threads:
            self._shared_files.note_processes(now.resident)
            progress.extend(now)
            idle_for = now.time - max([progress.latest, *progress.busy.values()])
            if idle_for >= linger or now.time - started.time >= max(linger, self._hang_after):
                return now
            if self._tick():
                break
        return None

    def _outcome(self, found: list[Diagnosis], status: int | None, *remarks: str) -> Outcome:
        return Outcome(found, status, [*(self._hangs.caveats if found else []), *remarks])
