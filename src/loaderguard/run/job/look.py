"""One look at a job that something else has started. Nothing is signalled, stopped or traced."""

import enum
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from ...judge.job.history import OnlySlept
from ...judge.observations import Observation, PassedDeadline
from ...observe.linux import outside, process
from .hangs import HangDetector
from .members import Members

LOOK_SECONDS = 3.0
_PAUSE_SECONDS = 0.25


class State(enum.Enum):
    ENDED = enum.auto()
    MOVING = enum.auto()
    WAITING = enum.auto()
    """Nothing moves, but a sleep or a wait for another program may yet end."""
    STUCK = enum.auto()


@dataclass(frozen=True)
class Look:
    state: State
    hang: Observation | None = None


def look_at(pid: int, hang_after: float | None, say: Callable[[str], None]) -> Look:
    seconds = hang_after or LOOK_SECONDS
    streams = set(filter(None, (process.stream_of(pid, number) for number in range(3))))
    hangs = HangDetector(Members(pid, pid, {os.getpid()}, streams), pid, seconds, streams, say)
    began = hangs.now.time
    while (hang := hangs.look()) is None and hangs.now.time - began <= seconds + 1:
        if not hangs.now.threads:
            return Look(State.ENDED)
        time.sleep(_PAUSE_SECONDS)
    if hang is None and hangs.still_for < seconds:
        return Look(State.MOVING)
    hang = hangs.described(hang or OnlySlept())
    is_brief = isinstance(hang, PassedDeadline) and hang_after is None
    may_go_on = isinstance(hang, OnlySlept) or (is_brief and _wait_may_end(hangs))
    return Look(State.WAITING if may_go_on else State.STUCK, hang)


def _wait_may_end(hangs: HangDetector) -> bool:
    """A launcher sleeps in any job, but it also wakes."""
    mains = {tid: thread for tid, thread in hangs.now.threads.items() if tid == thread.pid}
    return (
        hangs.stacks.has_failed
        or any(
            main.state == "D"
            or (main.call in ("nanosleep", "flock") and pid not in hangs.progress.ran)
            for pid, main in mains.items()
        )
        or outside.waits_for_another_program(replace(hangs.now, threads=mains))
    )
