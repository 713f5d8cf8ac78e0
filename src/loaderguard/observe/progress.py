"""Tells from /proc alone whether a job makes progress, since an unchanged job reports none.

A hung job is seldom still: loaders poll, launchers monitor and metrics threads log. So what counts
is what the main thread of some process does, a thread that computes, and data or memory that moves
in bulk. A thread that only wakes and sleeps again is noted in `ran`.
"""

from collections.abc import Collection
from dataclasses import dataclass

from .linux import process
from .snapshot import Snapshot, Thread

_BUSY = 0.03
"""Of a core. A thread that polls a hundred times a second uses a tenth of that."""
_BULK_READ, _BULK_WRITTEN, _BULK_GROWTH = 256 << 10, 4 << 10, 1 << 20
_STOPPED = "Tt"


@dataclass(frozen=True)
class _Look:
    snapshot: Snapshot
    by_main_thread: dict[int, tuple[int, int]]
    by_process: dict[int, tuple[int, int]]

    @classmethod
    def of(cls, now: Snapshot) -> "_Look":
        return cls(
            now,
            {pid: process.bytes_moved(pid, pid) for pid in now.resident},
            {pid: process.bytes_moved(pid) for pid in now.resident},
        )


class ProgressTracker:
    def __init__(self, start: Snapshot, command: int, streams: Collection[object] = ()) -> None:
        """A wait on one of `streams`, as `process.stream_of` names them, is one for the user."""
        self.latest = start.time
        """When the job last made progress."""
        self.worked = start.time
        """When the job last computed, or moved data in bulk. A line of a log is no such work."""
        self.ran: dict[int, float] = {}
        """When each thread last ran."""
        self._command, self._streams = command, streams
        self._look = _Look.of(start)
        self._calls = {tid: thread.call for tid, thread in start.threads.items()}
        self._resident = start.resident

    def extend(self, now: Snapshot) -> None:
        before, self._look = self._look, _Look.of(now)
        elapsed = now.time - before.snapshot.time
        has_worked = self._has_moved_data(before)
        has_moved = self._look.by_main_thread != before.by_main_thread or self._is_paused(now)
        for tid, thread in now.threads.items():
            old = before.snapshot.threads.get(tid)
            if old is None or _has_run(old, thread):
                self.ran[tid] = now.time
                has_moved |= self._has_moved_on(tid, old, thread)
            has_worked |= old is not None and _is_busy(old, thread, elapsed)
        for ended in before.snapshot.threads.keys() - now.threads.keys():
            self.ran.pop(ended, None)
            self._calls.pop(ended, None)
        if has_worked:
            self.worked = now.time
        if has_worked or has_moved or now.resident.keys() != before.snapshot.resident.keys():
            self.note(now.time)

    def note(self, time: float) -> None:
        self.latest = max(self.latest, time)
        self._resident = self._look.snapshot.resident

    def _has_moved_data(self, before: _Look) -> bool:
        now = self._look
        moved = [
            (new[0] - old[0], new[1] - old[1])
            for pid, new in now.by_process.items()
            if (old := before.by_process.get(pid))
        ]
        return (
            any(read >= _BULK_READ or written >= _BULK_WRITTEN for read, written in moved)
            or _growth(now.snapshot.resident, self._resident) >= _BULK_GROWTH
        )

    def _has_moved_on(self, tid: int, old: Thread | None, new: Thread) -> bool:
        """Whether a main thread that has run was woken by something, or is in another wait now."""
        if tid != new.pid:
            return False
        earlier = self._calls.get(tid)
        if new.call in (None, "flock", "open", "openat"):  # A poll of a file passes through these.
            return new.state == "D" and old is not None and old.state == "D"
        self._calls[tid] = new.call
        return new.call != earlier or new.untimed_call is not None

    def _is_paused(self, now: Snapshot) -> bool:
        """By Ctrl-Z or a debugger, at a prompt, or by a pager that does not take its output."""
        command = now.threads.get(self._command)
        return (command is not None and command.state in _STOPPED) or any(
            thread.descriptor is not None
            and (tid == thread.pid or thread.call in ("write", "writev"))
            and process.stream_of(thread.pid, thread.descriptor) in self._streams
            for tid, thread in now.threads.items()
        )


def _growth(now: dict[int, int], before: dict[int, int]) -> int:
    return sum(now[pid] - before[pid] for pid in now.keys() & before.keys())


def _has_run(old: Thread, new: Thread) -> bool:
    return new.state == "R" or (old.runs, old.cpu) != (new.runs, new.cpu)


def _is_busy(old: Thread, new: Thread, elapsed: float) -> bool:
    """On a loaded machine a busy thread may get no core at all."""
    is_starved = old.state == new.state == "R" and new.runs - old.runs <= 2
    return is_starved or new.cpu - old.cpu >= _BUSY * elapsed
