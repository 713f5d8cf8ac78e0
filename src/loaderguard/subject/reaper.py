"""The reaper: the parent of every subject, and of whatever a subject leaves behind.

A fork server forks it for one supervisor, and it forks a subject for each job. As a subreaper,
its descendants are exactly the scenario's processes. When the supervisor or the fork server's owner
hangs up, for whatever reason, it removes them and its folder.
"""

from __future__ import annotations

import contextlib
import json
import os
import select
import shutil
import signal
import socket
import sys
from typing import Any

from .. import linux
from ..protocol.folder import FOLDER_VARIABLE, RunFolder
from . import sweep

_LONGEST_TMPDIR = linux.LONGEST_SOCKET_PATH - 39
"""multiprocessing makes its sockets two levels below TMPDIR, and their paths must still fit."""

_pid = 0


def serve(supervisor: socket.socket, owner: socket.socket) -> dict[str, Any]:
    """Returns only in a forked subject, and gives that subject its job."""
    global _pid
    _pid = os.getpid()
    linux.become_subreaper()
    job = _Reaper(supervisor, owner).next_job()
    if job is None:
        os._exit(0)
    return job


def is_the_parent() -> bool:
    """Whether this process is a subject, and not one that a subject has started."""
    return os.getppid() == _pid


def say(to: socket.socket, **message: Any) -> None:
    to.sendall(json.dumps(message).encode() + b"\n")


class _Reaper:
    def __init__(self, control: socket.socket, owner: socket.socket) -> None:
        self._control = control
        self._owner = owner
        self._subject: int | None = None
        self._leftovers: sweep.Leftovers | None = None
        self._wake_up, self._waker = socket.socketpair()
        self._waker.setblocking(False)
        self._old_waker = signal.set_wakeup_fd(self._waker.fileno())
        self._old_handler = signal.signal(signal.SIGCHLD, lambda *_: None)

    def next_job(self) -> dict[str, Any] | None:
        setup = None
        with contextlib.suppress(ConnectionError):
            setup = self._next_request()
            if setup is None:
                return None
            os.environ.update(setup["variables"])
            say(self._control, has_clock=linux.join_the_shared_clock(), reaper=os.getpid())
            for request in iter(self._next_request, None):
                if "scenario" not in request:
                    say(self._control, swept=self._sweep())
                elif self._fork(RunFolder(request["folder"])):
                    return request
        self._sweep()
        if setup is not None:
            shutil.rmtree(setup["folder"], ignore_errors=True)
        return None

    def _next_request(self) -> dict[str, Any] | None:
        line = b""
        while not line.endswith(b"\n"):
            ready = select.select([self._control, self._owner, self._wake_up], [], [])[0]
            if self._owner in ready:
                return None
            if self._wake_up in ready:
                self._wake_up.recv(4096)
                status = sweep.reap().get(self._subject or 0)
                if status is not None:
                    say(self._control, status=status)
                continue
            data = self._control.recv(1 << 16)
            if not data:
                return None
            line += data
        request: dict[str, Any] = json.loads(line)
        return request

    def _sweep(self) -> list[str]:
        leftovers, self._leftovers, self._subject = self._leftovers, None, None
        return [] if leftovers is None else leftovers.remove()

    def _fork(self, folder: RunFolder) -> bool:
        """True in the child. The fork is raw, as a `multiprocessing` child skips exit hooks."""
        self._leftovers = sweep.Leftovers(folder)
        sys.stdout.flush()
        sys.stderr.flush()
        self._subject = os.fork()
        if self._subject:
            say(self._control, pid=self._subject)
            return False
        os.setsid()
        signal.set_wakeup_fd(self._old_waker)
        signal.signal(signal.SIGCHLD, self._old_handler or signal.SIG_DFL)
        for connection in (self._control, self._owner, self._wake_up, self._waker):
            connection.close()
        # The output goes to a file, because an orphan would hold a pipe open.
        output = os.open(folder.output, os.O_WRONLY | os.O_APPEND)
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.close(output)
        os.environ[FOLDER_VARIABLE] = folder.path
        if len(os.fsencode(folder.path)) <= _LONGEST_TMPDIR:
            os.environ["TMPDIR"] = folder.path
        if "tempfile" in sys.modules:
            sys.modules["tempfile"].tempdir = None  # type: ignore[attr-defined]
        folder.offer_stacks()
        return True
