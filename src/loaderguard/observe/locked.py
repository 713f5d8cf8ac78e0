"""Finds a process that has deadlocked by itself, while the rest of its tree runs on.

A loader's workers poll, so the tree as a whole is seldom provably stuck. But a lock, queue or join
of Python's waits on memory that is private to its process. If every thread of a process is in such
a wait, with no timeout, no other process can end one, except by a signal.
"""

from .linux import outside
from .snapshot import Snapshot, Thread

_LOCKED_SECONDS = 1.0


class LockedProcesses:
    def __init__(self) -> None:
        self.pids: set[int] = set()
        self._since: dict[int, tuple[dict[int, Thread], float]] = {}

    def update(self, now: Snapshot) -> set[int]:
        """Returns the processes that have become locked since the last snapshot."""
        since = {}
        for pid in now.resident:
            threads = now.threads_of(pid)
            if all(thread.in_private_wait for thread in threads.values()):
                old = self._since.get(pid)
                since[pid] = old if old and old[0] == threads else (threads, now.time)
        lasting = {pid for pid, (_, start) in since.items() if now.time - start >= _LOCKED_SECONDS}
        earlier, self._since = self.pids, since
        self.pids = {pid for pid in lasting if pid in earlier or not outside.has_a_timer(pid)}
        return self.pids - earlier
