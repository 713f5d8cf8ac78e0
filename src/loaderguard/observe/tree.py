"""The descendants of one process, and what can be said about them as a whole."""

from collections.abc import Container
from dataclasses import dataclass

from .. import linux
from .clock import Clock
from .linux import procfs
from .shared_files import SharedFiles
from .snapshot import Snapshot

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
        self._shared_files = SharedFiles()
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

    def resources(self, now: Snapshot, main: int, earlier: set[int]) -> Resources:
        """Threads and descriptors are `main`'s. Shared memory of `earlier` processes counts too."""
        self._shared_files.note_processes(earlier)
        self._shared_files.trace(now.resident)
        return Resources(
            threads=sum(thread.pid == main for thread in now.threads.values()),
            child_processes=len(now.resident) + now.zombies - 1,
            descriptors=len(linux.descriptors(main)),
            memory_mib=sum(now.resident.values()) >> 20,
            shared_files=len(self._shared_files.present()),
        )
