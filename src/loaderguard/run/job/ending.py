"""Ends a job for `--kill`: SIGTERM, and SIGKILL once a process has had its grace.

Only the command gets SIGTERM at first, because a trainer that loses its workers, or the reader of
its output, raises in the middle of its checkpoint. Each other process has its turn later.
"""

import signal
import time
from collections.abc import Collection
from dataclasses import dataclass

from ... import linux
from ...observe.linux import process, procfs
from .command import Job

_TICK_SECONDS = 0.1
_QUIET_SECONDS = 1.0
_KILL_SECONDS = 5.0
"""A process that SIGKILL has not ended by then is stuck in the kernel, or is not ours to end."""


@dataclass
class _Turn:
    began: float
    written: int
    wrote_at: float
    terminated_at: float | None = None


def end(job: Job, grace: float) -> list[int]:
    """Returns the processes that could not be ended."""
    ending = _Ending(job, grace)
    while True:
        stats = {pid: process.stat_of(pid) for pid in job.members.own()}
        living = [pid for pid, stat in stats.items() if stat.is_alive]
        pending = [ending.advance(pid, living) for pid in living if stats[pid].parent not in living]
        if not any(pending) or job.is_abandoned:
            job.is_given_up = job.pid in living
            return living
        time.sleep(_TICK_SECONDS)


class _Ending:
    def __init__(self, job: Job, grace: float) -> None:
        self._job, self._grace = job, grace
        self._turns: dict[int, _Turn] = {}
        self._perhaps_told_at: dict[int, float] = {}
        """When an ancestor of each process got a SIGTERM that it may have passed on."""

    def advance(self, pid: int, living: Collection[int]) -> bool:
        """`pid` has no parent in the job. Returns whether it is still worth waiting for."""
        now = time.monotonic()
        written = process.bytes_moved(pid)[1]
        turn = self._turns.setdefault(pid, _Turn(now, written, now))
        if turn.terminated_at is not None:
            if now - turn.terminated_at >= self._grace:
                self._job.signal_child(pid, signal.SIGKILL)
            return now - turn.terminated_at < self._grace + _KILL_SECONDS
        if written != turn.written:
            turn.written, turn.wrote_at = written, now
        if pid == self._job.pid or not self._must_wait(pid, turn, now, living):
            if procfs.catches(pid, signal.SIGTERM):
                self._perhaps_told_at |= dict.fromkeys(linux.descendants(pid), now)
            self._job.signal_child(pid, signal.SIGTERM)
            turn.terminated_at = now
        return True

    def _must_wait(self, pid: int, turn: _Turn, now: float, living: Collection[int]) -> bool:
        """SIGTERM would cut short a writer with no handler, or one that has had a first signal."""
        waited = now - turn.began
        # The process that writes to this one may need a grace to stop, and another to save.
        if _reads_from(pid, living) and waited < 2 * self._grace + _KILL_SECONDS:
            return True
        if pid in self._perhaps_told_at and now - self._perhaps_told_at[pid] < self._grace:
            return True
        return now - turn.wrote_at < _QUIET_SECONDS and waited < self._grace


def _reads_from(pid: int, others: Collection[int]) -> bool:
    """Whether it comes after one of them in a pipeline, as `tee` does."""
    source = process.stream_of(pid, 0) or ""
    return source.startswith("pipe:") and any(
        source in (process.stream_of(other, 1), process.stream_of(other, 2)) for other in others
    )
