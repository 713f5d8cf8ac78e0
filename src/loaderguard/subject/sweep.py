"""Finds and removes what a scenario leaves: its processes and their shared memory."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import time
from typing import Iterable

from . import linux
from .folder import PlayFolder

_TRACKER_SECONDS = 1.0
_KILL_SECONDS = 5.0
_PID_IN_NAME = re.compile(r"[A-Za-z_.-]*[_.-](\d+)(?:[_.-]|$)")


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


def attribute(names: Iterable[str], pids: set[int]) -> list[str]:
    """The shared-memory files that these processes have open, have mapped, or are named in."""
    matches = {name: _PID_IN_NAME.match(name) for name in sorted(names)}
    if not matches:
        return []
    in_use = {name for pid in pids for name in linux.shared_memory_in_use(pid)}
    return [
        name
        for name, match in matches.items()
        if name in in_use or (match and int(match.group(1)) in pids)
    ]


class Leftovers:
    """The launcher makes one before its imports, and before each scenario starts."""

    def __init__(self, folder: PlayFolder) -> None:
        self._folder = folder
        self._already_there = linux.shared_memory()

    def remove(self, *, own_too: bool = False) -> list[str]:
        """Kill every descendant. Returns the shared-memory files that had to be removed."""
        pids = {*linux.descendants(os.getpid()), *[os.getpid()] * own_too}
        ours = attribute(linux.shared_memory() - self._already_there, pids)
        _kill_descendants()
        fresh = linux.shared_memory() - self._already_there
        if fresh:
            pids.update(map(int, re.findall(r'"pid": (\d+)', linux.read(self._folder.events))))
        removed = []
        for name in sorted({*ours, *attribute(fresh, pids)}):
            with contextlib.suppress(OSError):
                os.unlink(os.path.join(linux.SHARED_MEMORY, name))
                removed.append(name)
        return removed


def _kill_descendants() -> None:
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
