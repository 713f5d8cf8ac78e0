"""Decides, from one snapshot after another, whether a job has hung."""

import os
import signal
import time
from collections.abc import Callable, Collection

from ..findings import Rule
from ..judge.diagnosis import Diagnosis
from ..judge.waits import (
    StuckJob,
    is_at_exit,
    is_in_a_read,
)
from ..observe.idle import IdlePeriod
from ..observe.linux import outside, process, procfs
from ..observe.locked import LockedProcesses
from ..observe.progress import Progress
from ..observe.snapshot import Snapshot
from .pacer import Pacer
from .stacks import JobStacks, rank_of
from .work import WorkDetector

_FROZEN_SECONDS = 2.0
_SUSPENDED_SECONDS = 3.0
"""A look this late means that we were stopped, and no doubt the job with us."""
_AWAITED_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
_WAITS_FOR_A_CHILD = ("wait4", "waitid")


class HangDetector:
    def __init__(
        self,
        snapshot: Callable[[], Snapshot],
        command: int,
        hang_after: float,
        streams: Collection[object] = (),
        least_pause: float = 0.0,
    ) -> None:
        self.stacks = JobStacks(command)
        self.now = snapshot()
        self.progress = Progress(self.now, command, streams)
        self._snapshot, self._command, self._hang_after = snapshot, command, hang_after
        self._idle = IdlePeriod(self.now)
        self._locked = LockedProcesses()
        self.work = WorkDetector(self.progress, self.stacks)
        self._pacer = Pacer(least_pause)
        self._looked_at = self.now.time

    @property
    def is_due(self) -> bool:
        return self._pacer.is_due

    @property
    def caveats(self) -> list[str]:
        return [*filter(None, [self.stacks.caveat, procfs.caveat(os.getpid())])]

    @property
    def has_a_sleeper(self) -> bool:
        """Whether some main thread has been in one sleep all the while."""
        threads = self.now.threads.items()
        sleepers = {tid for tid, each in threads if tid == each.pid and each.call == "nanosleep"}
        return bool(sleepers - self.progress.ran.keys())

    def look(self) -> Diagnosis | None:
        late_by = min(self._pacer.overdue_by, time.monotonic() - self._looked_at)
        try:
            return self._look(was_suspended=late_by > _SUSPENDED_SECONDS)
        finally:
            self._looked_at = time.monotonic()

    def _look(self, *, was_suspended: bool) -> Diagnosis | None:
        with self._pacer.spending():
            self.now = self._snapshot()
            self.progress.extend(self.now)
            if was_suspended:
                self.progress.note(self.now.time)
            self._idle.extend(self.now)
            newly_locked = self._locked.update(self.now)
        if not self.now.threads:
            return None
        if any(map(self._is_fatal, newly_locked)) or self._is_frozen():
            return self._diagnosis(Rule.DEADLOCK, "deadlock")
        since = self.now.time - self._hang_after
        if self.progress.latest > since or self.work.may_have_worked(self.now, since):
            return None
        seconds = self.now.time - self.progress.latest
        return self._diagnosis(Rule.DEADLINE, f"no progress for {seconds:.0f} s")

    def _is_frozen(self) -> bool:
        now = self.now
        return (
            self._idle.frozen_seconds >= _FROZEN_SECONDS
            and not any(each.call == "pause" for each in now.threads.values())
            and not any(_handles_signals(pid) for pid in now.resident if self._is_a_program(pid))
            and not outside.may_be_woken(now, 0)
            and self._snapshot().activity == now.activity
        )

    def _is_fatal(self, pid: int) -> bool:
        """A helper process may wait for ever on purpose, and a program may wait for a signal."""
        stacks = self.stacks.read([pid])
        if not self._is_a_program(pid):
            return any(map(is_in_a_read, stacks))
        is_late = any(is_at_exit(each) or is_in_a_read(each) for each in stacks)
        return is_late or not _handles_signals(pid)

    def _is_a_program(self, pid: int) -> bool:
        """The command itself, one that a shell around it waits for, or a launcher's rank."""
        if pid == self._command or rank_of(pid) is not None:
            return True
        parent = process.parent_of(pid)
        waiting = self.now.threads.get(parent)
        is_only_child = sum(process.parent_of(each) == parent for each in self.now.resident) == 1
        is_awaited = waiting is not None and waiting.untimed_call in _WAITS_FOR_A_CHILD
        return is_awaited and is_only_child and self._is_a_program(parent)

    def _diagnosis(self, rule: Rule, message: str) -> Diagnosis:
        pids = list(self.now.resident)
        parents = {pid: process.parent_of(pid) for pid in pids}
        job = StuckJob(self.stacks.read(pids), parents, self._locked.pids, os.getcwd())
        return job.diagnosis(rule, 0, message + " at exit" * any(map(is_at_exit, job.stacks)))


def _handles_signals(pid: int) -> bool:
    return any(procfs.catches(pid, number) for number in _AWAITED_SIGNALS)
