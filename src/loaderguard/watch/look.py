"""One look at a job that something else has started. Nothing is signalled, stopped or traced."""

import os
import time

from ..core.errors import UsageError
from ..findings import Rule
from ..observe.linux import process, procfs
from ..observe.py_spy import FORBIDDEN
from ..observe.snapshot import Snapshot
from ..render.stacks import in_brief
from ..subject import linux
from .hangs import HangDetector
from .outcome import Outcome

_LOOK_SECONDS = 3.0
_PAUSE_SECONDS = 0.25


def look_at(pid: int, hang_after: float | None) -> Outcome:
    def snapshot() -> Snapshot:
        return procfs.snapshot_of([p for p in (pid, *linux.descendants(pid)) if p != os.getpid()])

    if pid not in snapshot().resident:
        raise UsageError(f"--pid: there is no process {pid}")
    if not linux.descriptors(pid):
        return Outcome(
            remarks=[f"process {pid} cannot be judged, and {FORBIDDEN}"], is_in_doubt=True
        )
    seconds = hang_after or _LOOK_SECONDS
    streams = {process.file_of(pid, each) for each in range(3)} - {None}
    hangs = HangDetector(snapshot, pid, seconds, streams)
    began = hangs.now.time
    while (hang := hangs.look()) is None:
        if not hangs.now.threads:
            return Outcome(remarks=[f"process {pid} has ended"])
        looks = 1 + hangs.work.awaits_a_second_look
        if hangs.progress.latest > began and hangs.now.time - began > looks * (seconds + 1):
            remark = f"process {pid} makes progress, or waits for its user"
            return Outcome(remarks=[*hangs.caveats, remark], is_in_doubt=bool(hangs.caveats))
        time.sleep(_PAUSE_SECONDS)
    may_be_asleep = hangs.has_a_sleeper or hangs.caveats
    if hang.finding.rule is Rule.DEADLINE and hang_after is None and may_be_asleep:
        where = "\n".join(in_brief(hang.finding.stacks, len(hang.finding.stacks)))
        remark = (
            f"no progress for {seconds:g} s, but a sleep may yet end. --hang-after looks longer"
        )
        return Outcome(remarks=[*hangs.caveats, f"{remark}\n{where}"], is_in_doubt=True)
    return Outcome([hang], remarks=hangs.caveats)
