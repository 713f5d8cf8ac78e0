"""The Python stacks of a process that we did not start. py-spy reads them from its memory."""

import json
import os
import re
import shutil
import subprocess
import sysconfig
from dataclasses import dataclass
from typing import Any

from ..core.stacks import Frame
from .frames import FrameResolver
from .linux import process

_ANSWER_SECONDS = 30.0
_TRIES = 3
"""The process is not stopped, so a read can fail if its threads move meanwhile."""
_STDLIB = re.compile(r".*/lib(?:64)?/python\d\.\d+t?(?=/)")
_RANKS = ("rank", "global_rank", "local_rank")
FORBIDDEN = (
    "there are no stacks, as the system forbids py-spy to read the job. Run loaderguard as root, "
    "set kernel.yama.ptrace_scope to 0, or give the container --cap-add SYS_PTRACE"
)
NOT_INSTALLED = "there are no stacks, as py-spy is not installed. Run: pip install py-spy"


class NoStacksError(Exception):
    """A Python process cannot be read. The message says why, or what to do about it."""


@dataclass(frozen=True)
class PythonThread:
    name: str
    tid: int | None
    is_main: bool
    frames: list[Frame]
    """The innermost comes first."""
    rank: int | None = None
    worker: int | None = None
    """Arguments of the thread's functions, by which a report can name the process."""


def threads_of(pid: int) -> list[PythonThread]:
    """There are none if the process runs no Python, or has ended."""
    folders = [sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)]
    if (program := shutil.which("py-spy", path=os.pathsep.join(folders))) is None:
        raise NoStacksError(NOT_INSTALLED)
    command = [program, "dump", "--nonblocking", "--json", "--full-filenames", "--pid", str(pid)]
    reason = ""
    # Reading the arguments is what fails most often, so the last try does without.
    for more in [["--locals"]] * (_TRIES - 1) + [[]]:
        try:
            done = subprocess.run(
                [*command, *more],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_ANSWER_SECONDS,
                start_new_session=True,
            )
            return _threads_in(json.loads(done.stdout), pid)
        except subprocess.TimeoutExpired:
            reason = f"no answer in {_ANSWER_SECONDS:g} s"
            break
        except OSError as error:
            reason = str(error)
        except (ValueError, LookupError, TypeError):
            if re.search(rb"(?i)permission denied|not permitted", done.stderr):
                raise NoStacksError(FORBIDDEN) from None
            said = done.stderr.decode(errors="replace").strip().partition("\n")[0]
            reason = said[:200] or "its answer is no list of stacks"
        if not process.runs_python(pid):
            break
    if process.runs_python(pid):
        raise NoStacksError(f"there are no stacks of process {pid}, as py-spy failed: {reason}")
    return []


def _threads_in(dump: list[dict[str, Any]], pid: int) -> list[PythonThread]:
    folder = process.working_folder_of(pid)
    # Python lists its newest thread first. Before 3.11 it does not know their ids in the kernel.
    is_known = any(thread["os_thread_id"] == pid for thread in dump)
    threads = []
    for position, thread in enumerate(reversed(dump)):
        is_main = thread["os_thread_id"] == pid if is_known else not position
        own = _own_frames(thread["frames"])
        numbers = {
            local["name"]: int(local["repr"])
            for frame in own
            for local in frame["locals"] or ()
            if local["arg"] and (local["repr"] or "").isdigit()
        }
        threads.append(
            PythonThread(
                thread["thread_name"] or str(thread["os_thread_id"] or position),
                pid if is_main else thread["os_thread_id"],
                is_main,
                [_frame(frame, folder) for frame in own],
                next((numbers[name] for name in _RANKS if name in numbers), None),
                numbers.get("worker_id"),
            )
        )
    return threads


def _own_frames(frames: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A forked process also has its parent's stack, as that was at the fork."""
    for position, frame in enumerate(frames):
        is_the_start = frame["name"].rpartition(".")[2] == "_bootstrap"
        if is_the_start and frame["filename"].endswith("multiprocessing/process.py"):
            return frames[: position + 1]
    return frames


def _frame(frame: dict[str, Any], folder: str) -> Frame:
    file = frame["filename"]
    return resolve(
        file if file.startswith("<") else os.path.join(folder, file),
        frame["line"],
        frame["name"].rpartition(".")[2],
    )


def resolve(file: str, line: int, function: str) -> Frame:
    """A frame of an interpreter that has not told us where its standard library is."""
    stdlib = _STDLIB.match(file)
    return FrameResolver(stdlib[0] if stdlib else "<none>").frame(file, line, function)
