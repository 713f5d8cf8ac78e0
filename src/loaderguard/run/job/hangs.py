"""Says, from one snapshot after another, whether a job is stuck and how that shows."""

import os
import time
from collections.abc import Callable, Collection
from dataclasses import replace

from ... import linux
from ...judge.job.history import OnlySlept
from ...judge.observations import Observation, PassedDeadline
from ...observe.idle import IdlePeriod
from ...observe.linux import process, procfs
from ...observe.progress import ProgressTracker
from ...observe.snapshot import Snapshot, Thread
from .. import monitor
from .members import Members
from .pacer import Pacer
from .sleepers import Sleepers
from .stacks import JobStacks

_SUSPENDED_SECONDS = 3.0
"""A look this late means that we were stopped, and no doubt the job with us."""
_PATIENCE_WITH_SLEEPERS = 3
"""In units of `hang_after`."""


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
        self.now = self.snapshot()
        self.progress = ProgressTracker(self.now, command, streams)
        tree = monitor.Tree(self.snapshot, self.stacks.read, lambda: command, members.observers)
        self._monitor = monitor.Monitor(tree, monitor.JOB)
        self._idle = IdlePeriod(self.now)
        self._sleepers = Sleepers(self.stacks)
        self._pacer = Pacer(least_pause)
        self._looked_at = self.now.time
        self._hang: Observation | None = None

    @property
    def is_due(self) -> bool:
        return self._pacer.is_due

    @property
    def still_for(self) -> float:
        return self.now.time - self.progress.latest

    def look(self) -> Observation | None:
        """The answer has no stacks, which are costly to read. `described` adds them."""
        late_by = min(self._pacer.overdue_by, time.monotonic() - self._looked_at)
        with self._pacer.spending():
            self.now = self.snapshot()
            self.progress.extend(self.now)
            self._idle.extend(self.now)
        if late_by > _SUSPENDED_SECONDS:
            self.progress.note(self.now.time)
        if self.now.threads:
            self._hang = self._weigh()
        self._looked_at = time.monotonic()
        return self._hang

    def described(self, hang: Observation) -> Observation:
        if caveat := procfs.caveat(os.getpid()):
            self._say(caveat)
        stats = {pid: process.stat_of(pid) for pid in self.now.resident}
        threads = self.now.threads
        files = {tid: _awaited_file(thread) for tid, thread in threads.items()}
        facts = replace(
            self._monitor.facts,
            parents={pid: stat.parent for pid, stat in stats.items()},
            has_a_dead_child=bool(self.now.zombies),
            spawned=[pid for pid, stat in stats.items() if not stat.is_a_fork],
            sleepers=[*self._woken(), *(t for t in threads if threads[t].call == "nanosleep")],
            on_sockets=[tid for tid, file in files.items() if file.startswith("socket:")],
            on_files=[
                tid
                for tid, file in files.items()
                if threads[tid].state == "D" or process.is_on_a_file_system(file)
            ],
        )
        return replace(
            hang,
            seconds=hang.seconds or self.still_for,
            stacks=self.stacks.read(stats),
            facts=facts,
        )

    def snapshot(self) -> Snapshot:
        return procfs.snapshot_of(self._members.watched())

    def _weigh(self) -> Observation | None:
        deadlock = self._monitor.deadlock(self._idle)
        # A job that still works may have no need of a process that has deadlocked.
        if deadlock and self.now.time - self.progress.worked >= monitor.JOB.frozen_seconds:
            return deadlock
        if self.still_for < self._hang_after:
            return self._behind_a_shell_loop()
        # A main thread that is running may have just begun to work. The next look will show that.
        if any(tid == t.pid and t.state == "R" for tid, t in self.now.threads.items()):
            return self._hang
        if not self._sleepers.any_takes_steps(self.now, self._woken()):
            return PassedDeadline()
        return OnlySlept() if self.still_for >= _PATIENCE_WITH_SLEEPERS * self._hang_after else None

    def _behind_a_shell_loop(self) -> OnlySlept | None:
        """A script's `sleep` commands look like progress, and would hide its program's deadlock."""
        seconds = self.now.time - self.progress.worked
        is_hidden = seconds >= self._hang_after and any(
            process.runs_python(pid) and not process.runs_python(process.parent_of(pid))
            for pid in self._monitor.facts.locked
        )
        return OnlySlept(seconds=seconds) if is_hidden else None

    def _woken(self) -> set[int]:
        since = max(self.now.time - self._hang_after, self.progress.latest)
        return {tid for tid, ran_at in self.progress.ran.items() if ran_at > since}


def _awaited_file(thread: Thread) -> str:
    if thread.descriptor is None:
        return ""
    return linux.descriptors(thread.pid).get(thread.descriptor, "")
