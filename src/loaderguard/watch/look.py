"""One look at a job that something else has started. Nothing is signalled, stopped or traced."""

import os
import time
from dataclasses import replace

from ..core.errors import UsageError
from ..observe.linux import outside, process
from ..observe.py_spy import FORBIDDEN
from ..render.stacks import in_brief
from ..subject import linux
from .hangs import Evidence, HangDetector
from .members import Members
from .outcome import Listener, Outcome

_LOOK_SECONDS = 3.0
_PAUSE_SECONDS = 0.25


def look_at(pid: int, hang_after: float | None, listener: Listener) -> Outcome:
    if not process.stat_of(pid).is_alive or pid == os.getpid():
        raise UsageError(f"--pid: there is no process {pid}")
    if not linux.descriptors(pid):
        listener.remark(f"process {pid} cannot be judged, and {FORBIDDEN}")
        return Outcome(is_in_doubt=True, is_running=True)
    seconds = hang_after or _LOOK_SECONDS
    streams = set(filter(None, (process.stream_of(pid, number) for number in range(3))))
    members = Members(pid, pid, {os.getpid()}, streams)
    hangs = HangDetector(members, pid, seconds, streams, listener.remark)
    began = hangs.now.time
    while hangs.look() < Evidence.NO_PROGRESS and hangs.now.time - began <= seconds + 1:
        if not hangs.now.threads:
            listener.remark(f"process {pid} has ended")
            return Outcome()
        time.sleep(_PAUSE_SECONDS)
    if hangs.evidence is Evidence.NONE and hangs.now.time - hangs.progress.latest < seconds:
        listener.remark(f"process {pid} makes progress, or waits for its user")
        return Outcome(is_running=True)
    hang = hangs.diagnosis()
    is_brief = hangs.evidence is Evidence.NO_PROGRESS and hang_after is None
    if hangs.evidence < Evidence.NO_PROGRESS or (is_brief and _wait_may_end(hangs)):
        where = "\n".join(in_brief(hang.finding.stacks, len(hang.finding.stacks)))
        listener.remark(
            f"no progress for {seconds:g} s, but a sleep or a wait for another program may yet "
            f"end. --hang-after looks longer\n{where}"
        )
        return Outcome(is_in_doubt=True, is_running=True)
    return Outcome([hang], is_running=True)


def _wait_may_end(hangs: HangDetector) -> bool:
    """A launcher sleeps in any job, but it also wakes."""
    threads = hangs.now.threads
    mains = [threads[pid] for pid in threads.keys() & hangs.now.resident.keys()]
    return (
        hangs.stacks.has_failed
        or any(
            main.call in ("nanosleep", "flock") and main.pid not in hangs.progress.ran
            for main in mains
        )
        or any(main.state == "D" for main in mains)
        or outside.waits_for_another_program(replace(hangs.now, threads={m.pid: m for m in mains}))
    )
