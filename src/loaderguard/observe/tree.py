"""The descendants of one process, and what can be said about them as a whole."""

from collections.abc import Container
from dataclasses import dataclass

from ..subject import linux
from ..subject.shared_memory import pid_in, used_by
from .clock import Clock
from .idle import IdlePeriod
from .linux import outside, procfs
from .snapshot import Snapshot

_DEADLOCK_SECONDS = 0.25
_STARTUP_SECONDS = 60.0
_STARTUP_GROWTH = 1 << 18


@dataclass(frozen=True)
class Resources:
    threads: int
    child_processes: int
    descriptors: int
    memory_mib: int
    shared_files: int


class ProcessTree:
    def __init__(self, clock: Clock) -> None:
        """The clock's root is not watched. It must be a subreaper, or orphans would escape."""
        self.clock = clock
        self._old_shared_memory = linux.shared_memory()
        self._first_seen: dict[int, float] = {}
        self._peak: dict[int, int] = {}

    def snapshot(self) -> Snapshot:
        return self.clock.snapshot()

    def largest_mib(self) -> int:
        return procfs.largest_resident(self.clock.root) >> 20

    def has_a_process_starting(self, now: Snapshot, ready: Container[int]) -> bool:
        """A spawned process imports for seconds before it does anything. Its memory shows that."""
        growing = False
        for pid, resident in now.resident.items():
            starved = now.threads[pid].starved if pid in now.threads else 0.0
            age = now.time - self._first_seen.setdefault(pid, now.time) - starved
            has_grown = resident > self._peak.setdefault(pid, resident) + _STARTUP_GROWTH
            if has_grown and pid not in ready and age < _STARTUP_SECONDS:
                self._peak[pid], growing = resident, True
        return growing

    def is_deadlocked(self, idle: IdlePeriod, at_known_locks: int) -> bool:
        """`at_known_locks` threads wait for file locks that the caller holds and will keep."""
        if idle.frozen_seconds < _DEADLOCK_SECONDS:
            return False
        if outside.may_be_woken(idle.latest, at_known_locks):
            return False
        # The other program may have answered and hung up since the snapshot.
        return procfs.snapshot(self.clock.root).activity == idle.latest.activity

    def resources(self, now: Snapshot, main: int, earlier: set[int]) -> Resources:
        """Threads and descriptors are `main`'s. Shared memory of `earlier` processes counts too."""
        new, pids = linux.shared_memory() - self._old_shared_memory, earlier | set(now.resident)
        in_use = used_by(now.resident) if new else set()
        return Resources(
            threads=sum(thread.pid == main for thread in now.threads.values()),
            child_processes=len(now.resident) + now.zombies - 1,
            descriptors=len(linux.descriptors(main)),
            memory_mib=sum(now.resident.values()) >> 20,
            shared_files=sum(name in in_use or pid_in(name) in pids for name in new),
        )
