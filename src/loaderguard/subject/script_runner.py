"""Runs a stand-alone script, and removes the processes and shared memory that it leaves.

Usage: script_runner.py FOLDER SECONDS PYTHON SCRIPT. It prints the script's exit status, and
then the end of its output. It stops early when its input is closed, and it always removes FOLDER.
"""

from __future__ import annotations

import array
import contextlib
import os
import select
import shutil
import signal
import subprocess
import sys
import time

if __name__ == "__main__":
    sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))))

from loaderguard import linux
from loaderguard.linux.ownership import pid_in, used_by
from loaderguard.protocol.folder import RunFolder
from loaderguard.subject import sweep

_OUTPUT_KEPT = 1 << 16
_LARGEST_OUTPUT = 1 << 26
_SITE_CUSTOMIZE = """\
import importlib.machinery, importlib.util, os, sys
sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
sys.path.insert(0, {path!r})
from loaderguard.protocol import folder
from loaderguard.subject import notices
notices.notice_new_shared_memory(folder.RunFolder({folder!r}))
del sys.path[0]
for name in [key for key in sys.modules if key.partition(".")[0] == "loaderguard"]:
    del sys.modules[name]
spec = importlib.machinery.PathFinder.find_spec("sitecustomize")
if spec:
    spec.loader.exec_module(importlib.util.module_from_spec(spec))
"""
"""A start-up hook: each process notes the shared memory that it makes. No trace of us stays."""


def run_and_clean_up(folder: RunFolder, seconds: float, command: list[str]) -> int | None:
    linux.become_subreaper()
    leftovers, not_ours, pids = sweep.Leftovers(folder), linux.shared_memory(), set()
    with open(folder.output, "wb") as output:
        script = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=_environment(folder),
            start_new_session=True,
        )
    stop = time.monotonic() + seconds
    noted: set[str] = set()
    while True:
        is_over = script.poll() is not None or time.monotonic() > stop
        pids.update([script.pid, *linux.descendants(os.getpid())])
        for name in linux.shared_memory() - not_ours - noted:
            if pid_in(name) in pids and (_has_samples(name) or name in used_by(pids)):
                noted.add(name)
                folder.note_shared_memory(name)
        has_flooded = os.path.getsize(folder.output) > _LARGEST_OUTPUT
        if is_over or has_flooded or select.select([sys.stdin], [], [], 0.05)[0]:
            break
    status = script.poll()
    leftovers.remove()
    return status


def _environment(folder: RunFolder) -> dict[str, str]:
    site = os.path.join(folder.path, "site")
    os.mkdir(site)
    with open(os.path.join(site, "sitecustomize.py"), "w", encoding="utf-8") as file:
        file.write(_SITE_CUSTOMIZE.format(path=sys.path[0], folder=folder.path))
    path = os.pathsep.join(filter(None, [site, os.environ.get("PYTHONPATH")]))
    # multiprocessing makes its sockets two levels below TMPDIR, and their paths must still fit.
    has_room = len(os.fsencode(folder.path)) < linux.LONGEST_SOCKET_PATH // 2
    return {**os.environ, "PYTHONPATH": path, **({"TMPDIR": folder.path} if has_room else {})}


def _has_samples(name: str) -> bool:
    """A script's sample i holds the number i."""
    path = os.path.join(linux.SHARED_MEMORY, name)
    with contextlib.suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                data = file.read(4096)
            numbers = array.array("q", data[: len(data) // 8 * 8])
            return any(numbers) and sum(0 <= n < 1_000_000 for n in numbers) > 0.9 * len(numbers)
    return False


def main(path: str, seconds: str, *command: str) -> None:
    # What starts us may have signals blocked or ignored, and a user's shell would not.
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    signal.signal(signal.SIGINT, signal.default_int_handler)
    folder = RunFolder(path)
    try:
        status = run_and_clean_up(folder, float(seconds), list(command))
        with open(folder.output, "rb") as output:
            output.seek(max(0, os.path.getsize(folder.output) - _OUTPUT_KEPT))
            answer = b"%s\n%s" % (b"" if status is None else b"%d" % status, output.read())
    finally:
        shutil.rmtree(path, ignore_errors=True)
    with contextlib.suppress(BrokenPipeError), open(1, "wb") as stdout:
        stdout.write(answer)


if __name__ == "__main__":
    main(*sys.argv[1:])
