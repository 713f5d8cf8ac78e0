"""Ends a job for `--kill`: SIGTERM, and SIGKILL once a process has had its grace.

Only the command gets SIGTERM at first, because a trainer that loses its workers raises in the
middle of its checkpoint. Each other process has its turn once its parent is gone.
"""

import signal
import time
from dataclasses import dataclass

from ...observe.linux import process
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
    turns: dict[int, _Turn] = {}
    while True:
        now = time.monotonic()
        stats = {pid: process.stat_of(pid) for pid in job.members.own()}
        living = [pid for pid, stat in stats.items() if stat.is_alive]
        is_pending = False
        for pid in living:
            if stats[pid].parent not in living:
                turn = turns.setdefault(pid, _Turn(now, process.bytes_moved(pid)[1], now))
                is_pending |= _advance(job, pid, turn, now, grace)
        if not is_pending or job.is_abandoned:
            job.is_given_up = job.pid in living
            return living
        time.sleep(_TICK_SECONDS)


def _advance(job: Job, pid: int, turn: _Turn, now: float, grace: float) -> bool:
    """Returns whether the process is still worth waiting for."""
    if turn.terminated_at is not None:
        if now - turn.terminated_at >= grace:
            job.signal_child(pid, signal.SIGKILL)
        return now - turn.terminated_at < grace + _KILL_SECONDS
    if (written := process.bytes_moved(pid)[1]) != turn.written:
        turn.written, turn.wrote_at = written, now
    # SIGTERM would cut short a writer that has no handler, or one whose parent passed it on.
    if pid == job.pid or now - turn.wrote_at >= _QUIET_SECONDS or now - turn.began >= grace:
        job.signal_child(pid, signal.SIGTERM)
        turn.terminated_at = now
    return True
