"""`watch`: runs a user's own job unchanged, or looks at one that is running."""

import os
import shlex
from collections.abc import Sequence

from .. import linux
from ..core.errors import UsageError
from ..judge.job.verdict import diagnose_hang
from ..judge.status import Status
from ..observe.linux import process
from ..observe.py_spy import FORBIDDEN
from ..render.stacks import in_brief
from ..run.job.look import LOOK_SECONDS, State, look_at
from .events import Finished, Listener
from .job import JobRun, WatchSettings
from .report_files import ReportFiles


def watch(
    command: Sequence[str], settings: WatchSettings, reports: ReportFiles, emit: Listener
) -> Finished:
    return JobRun(shlex.join(command), reports, emit).run(command, settings, {})


def look(pid: int, hang_after: float | None, reports: ReportFiles, emit: Listener) -> Finished:
    if not process.stat_of(pid).is_alive or pid == os.getpid():
        raise UsageError(f"--pid: there is no process {pid}")
    run, status = JobRun(f"process {pid}", reports, emit), Status.INCONCLUSIVE
    if not linux.descriptors(pid):
        run.remark(f"process {pid} cannot be judged, and {FORBIDDEN}")
    elif (seen := look_at(pid, hang_after, run.remark)).hang is None:
        doing = (
            "has ended" if seen.state is State.ENDED else "makes progress, or waits for its user"
        )
        run.remark(f"process {pid} {doing}")
        status = Status.CLEAN
    elif seen.state is State.STUCK:
        run.history.events.append(seen.hang)
    else:
        stacks = diagnose_hang(seen.hang, run.history.working_folder).stacks
        run.remark(
            f"no progress for {hang_after or LOOK_SECONDS:g} s, but a sleep or a wait for another "
            "program may yet end. --hang-after looks longer\n"
            + "\n".join(in_brief(stacks, len(stacks)))
        )
    return run.finish(status)
