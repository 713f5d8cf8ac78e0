"""Decides, from one snapshot after another, how strong the evidence is that a job has hung."""

import enum
import os
import time
from collections.abc import Callable, Collection

from ..findings import Rule
from ..judge.diagnosis import Diagnosis
from ..judge.waits import StuckJob, Wait, is_at_exit
from ..observe.linux import process, procfs
from ..observe.progress import Progress
from ..observe.snapshot import Snapshot, Thread
from ..subject import linux
from .members import Members
from .pacer import Pacer
from .proofs import DeadlockProver
from .sleepers import Sleepers
from .stacks import JobStacks

_SUSPENDED_SECONDS = 3.0
"""A look this late means that we were stopped, and no doubt the job with us."""
_PATIENCE_WITH_SLEEPERS = 3
"""In units of `hang_after`."""


class Evidence(enum.IntEnum):
    NONE = 0
    ONLY_SLEEPS = 1
    """Nothing moves, but a thread wakes from its sleeps. That may be polling, or may be steps."""
    NO_PROGRESS = 2
    DEADLOCK = 3


class HangDetector:
    def __init__(
        self,
        members: Members,
        command: int,
        hang_after: float,
        streams: Collection[str],
        say: Callable[[str], None],
        least_pause: float = 0.0,
    ) -> None:
        """`say` is told what cannot be seen here."""
        self.stacks = JobStacks(command, say)
        self._members, self._hang_after, self._say = members, hang_after, say
        self.now = self._snapshot()
        self.progress = Progress(self.now, command, streams)
        self.evidence = Evidence.NONE
        self._prover = DeadlockProver(self._snapshot, command, self.stacks, self.now)
        self._sleepers = Sleepers(self.stacks)
        self._pacer = Pacer(least_pause)
        self._looked_at = self.now.time

    @property
    def is_due(self) -> bool:
        return self._pacer.is_due

    def look(self) -> Evidence:
        late_by = min(self._pacer.overdue_by, time.monotonic() - self._looked_at)
        with self._pacer.spending():
            self.now = self._snapshot()
            self.progress.extend(self.now)
        if late_by > _SUSPENDED_SECONDS:
            self.progress.note(self.now.time)
        self._prover.extend(self.now)
        if self.now.threads:
            self.evidence = self._weigh()
        self._looked_at = time.monotonic()
        return self.evidence

    def diagnosis(self) -> Diagnosis:
        """Where the job is stuck, as of the last look."""
        if caveat := procfs.caveat(os.getpid()):
            self._say(caveat)
        seconds = f"{self.now.time - self.progress.latest:.0f} s"
        rule, message = {
            Evidence.DEADLOCK: (Rule.DEADLOCK, "deadlock"),
            Evidence.ONLY_SLEEPS: (Rule.DEADLINE, f"nothing but sleeps for {seconds}"),
        }.get(self.evidence, (Rule.DEADLINE, f"no progress for {seconds}"))
        stats = {pid: process.stat_of(pid) for pid in self.now.resident}
        threads = self.now.threads
        job = StuckJob(
            self.stacks.read(stats),
            {pid: stat.parent for pid, stat in stats.items()},
            self._prover.locked,
            os.getcwd(),
            {tid: wait for tid, thread in threads.items() if (wait := _transfer_of(thread))},
            self._woken() | {tid for tid, thread in threads.items() if thread.call == "nanosleep"},
            {pid for pid, stat in stats.items() if not stat.is_a_fork},
        )
        suffix = " at exit" if any(map(is_at_exit, job.stacks)) else ""
        return job.diagnosis(rule, 0, message + suffix)

    def _snapshot(self) -> Snapshot:
        return procfs.snapshot_of(self._members.watched())

    def _weigh(self) -> Evidence:
        if self._prover.is_deadlocked(self.progress.worked, self._members.observers):
            return Evidence.DEADLOCK
        still_for = self.now.time - self.progress.latest
        if still_for < self._hang_after:
            return Evidence.NONE
        # A main thread that is running may have just begun to work. The next look will show that.
        if any(
            tid == thread.pid and thread.state == "R" for tid, thread in self.now.threads.items()
        ):
            return self.evidence
        if not self._sleepers.any_takes_steps(self.now, self._woken()):
            return Evidence.NO_PROGRESS
        is_too_long = still_for >= _PATIENCE_WITH_SLEEPERS * self._hang_after
        return Evidence.ONLY_SLEEPS if is_too_long else Evidence.NONE

    def _woken(self) -> set[int]:
        since = max(self.now.time - self._hang_after, self.progress.latest)
        return {tid for tid, ran_at in self.progress.ran.items() if ran_at > since}


def _transfer_of(thread: Thread) -> Wait | None:
    file = "" if thread.descriptor is None else linux.descriptors(thread.pid).get(thread.descriptor)
    if file and file.startswith("socket:"):
        return Wait.NETWORK
    is_a_file = file and file.startswith("/") and not file.startswith("/dev/")
    return Wait.FILE if is_a_file or thread.state == "D" else None
