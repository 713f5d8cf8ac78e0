"""Finds and removes what a scenario leaves: its processes and their shared memory."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import time

from .. import linux
from ..linux.ownership import pid_in, used_by
from ..protocol.folder import RunFolder
from . import samples

_TRACKER_SECONDS = 1.0
_KILL_SECONDS = 5.0


def reap() -> dict[int, int]:
    """The status of each child that has ended, negative for a signal."""
    ended = {}
    with contextlib.suppress(ChildProcessError):
        while True:
            pid, status = os.waitpid(-1, os.WNOHANG)
            if not pid:
                break
            ended[pid] = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
    return ended


class Leftovers:
    """The fork server makes one before its imports, and a reaper one before each scenario.

    Linux does not say who made a file, and another program's must never be removed. What Python
    code makes, the process notes itself. Frameworks make theirs in native code and name them
    after the process. Such a file is ours if our processes use it, or it holds a probe sample.
    """

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._already_there = linux.shared_memory()

    def remove(self, *, own_too: bool = False) -> list[str]:
        """Kill every descendant. Returns the shared-memory files that had to be removed."""
        pids = {*linux.descendants(os.getpid()), *([os.getpid()] if own_too else [])}
        in_use = used_by(pids) if linux.shared_memory() - self._already_there else set()
        kill_descendants()
        fresh = linux.shared_memory() - self._already_there
        if not fresh:
            return []
        pids.update(map(int, re.findall(r'"pid": (\d+)', linux.read(self._folder.events))))
        noted = set(linux.read(self._folder.shared_memory).split("\0"))
        removed = []
        for name in sorted(fresh):
            path = os.path.join(linux.SHARED_MEMORY, name)
            with contextlib.suppress(OSError):
                is_named_for_us = pid_in(name) in pids
                if name in noted or (is_named_for_us and (name in in_use or _has_a_sample(path))):
                    os.unlink(path)
                    removed.append(name)
        return removed


def _has_a_sample(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return samples.is_in(file.read(4096))


def kill_descendants() -> None:
    """Only our own children are signalled, because their ids cannot be reused until we reap."""
    started = time.monotonic()
    while time.monotonic() - started < _KILL_SECONDS:
        reap()
        remaining = linux.children(os.getpid())
        if not remaining:
            return
        for pid in remaining:
            # Python's resource tracker gets a moment to unlink segments that we cannot attribute.
            is_tracker = re.search(r"(resource|semaphore)_tracker", linux.command_line(pid))
            if not is_tracker or time.monotonic() - started > _TRACKER_SECONDS:
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.001)
