"""The launcher: the parent of every subject, and of whatever a subject leaves behind.

It may import a framework and the target once, as a warm template, and forks a subject for each
job. It is a subreaper, so its descendants are exactly the scenario's processes. When the
supervisor hangs up, for whatever reason, it removes them and the run's folder.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import json
import os
import select
import shutil
import signal
import socket
import sys
from typing import Any, Callable, Iterator

from ..datasets import dataset_kinds
from ..targets import Target
from . import linux, notices, numpy_random, sweep, teardown, template
from .folder import FOLDER_VARIABLE, PlayFolder
from .loading import extend_path

_LONGEST_TMPDIR = linux.LONGEST_SOCKET_PATH - 39
"""multiprocessing makes its sockets two levels below TMPDIR, and their paths must still fit."""


def serve(before_imports: Callable[[], None]) -> dict[str, Any]:
    """This returns only in a forked subject, and gives that subject its job."""
    setup = json.loads(sys.argv.pop())
    control = socket.socket(fileno=setup["control"])
    control.set_inheritable(False)
    of_imports = sweep.Leftovers(PlayFolder(setup["folder"]))
    try:
        _reset_signals()
        linux.become_subreaper()
        before_imports()
        dataset_kinds()  # Each subject would otherwise import them again.
        extend_path(setup["target"])
        with _unless_hung_up(control):
            for module in setup["preload"]:
                importlib.import_module(module)
            teardown.note_finalizers_of_frameworks()
            if setup["learned"]:
                notices.notice_new_shared_memory(PlayFolder(setup["folder"]))
            unfit = template.first_unfit(
                setup["learned"], Target.from_json(setup["target"]), setup["folder"]
            )
            numpy_random.import_ahead()
        if setup["preload"] or setup["learned"]:
            gc.freeze()  # Otherwise a collection in a subject would copy the whole framework.
        job = _Launcher(control).next_job(unfit)
    except _HungUp:
        job = None
    if job is None:
        of_imports.remove(own_too=True)
        shutil.rmtree(setup["folder"], ignore_errors=True)
        os._exit(0)
    return {**job, "target": setup["target"], "has_learned": bool(setup["learned"])}


class _HungUp(BaseException):
    pass


@contextlib.contextmanager
def _unless_hung_up(control: socket.socket) -> Iterator[None]:
    """Interrupt a slow import when the supervisor hangs up, so that Ctrl-C is prompt.

    The supervisor sends nothing before we say that we are ready, so any input is the hang-up.
    """

    def give_up(*_: object) -> None:
        raise _HungUp

    signal.signal(signal.SIGIO, give_up)
    try:
        with linux.sigio_on_input(control.fileno()):
            if select.select([control], [], [], 0)[0]:
                give_up()
            yield
    finally:
        signal.signal(signal.SIGIO, signal.SIG_DFL)


def _reset_signals() -> None:
    """A background job inherits SIGINT ignored; a user's program would not."""
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in (signal.SIGTERM, signal.SIGCHLD):
        signal.signal(number, signal.SIG_DFL)


class _Launcher:
    def __init__(self, control: socket.socket) -> None:
        self._control = control
        self._subject: int | None = None
        self._leftovers: sweep.Leftovers | None = None
        self._wake_up, self._waker = socket.socketpair()
        self._waker.setblocking(False)
        self._old_waker = signal.set_wakeup_fd(self._waker.fileno())
        self._old_handler = signal.signal(signal.SIGCHLD, lambda *_: None)

    def next_job(self, unfit: str | None) -> dict[str, Any] | None:
        with contextlib.suppress(ConnectionError):
            self._say(ready=True, unfit=unfit, has_clock=linux.is_on_the_shared_clock())
            while True:
                request = self._next_request()
                if request is None:
                    break
                if "scenario" not in request:
                    self._say(swept=self._sweep())
                elif self._fork(PlayFolder(request["folder"])):
                    return request
        self._sweep()
        return None

    def _say(self, **message: Any) -> None:
        self._control.sendall(json.dumps(message).encode() + b"\n")

    def _next_request(self) -> dict[str, Any] | None:
        line = b""
        while not line.endswith(b"\n"):
            if self._wake_up in select.select([self._control, self._wake_up], [], [])[0]:
                self._wake_up.recv(4096)
                status = sweep.reap().get(self._subject or 0)
                if status is not None:
                    self._say(status=status)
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

    def _fork(self, folder: PlayFolder) -> bool:
        """True in the child. The fork is raw, as a `multiprocessing` child skips exit hooks."""
        self._leftovers = sweep.Leftovers(folder)
        sys.stdout.flush()
        sys.stderr.flush()
        self._subject = os.fork()
        if self._subject:
            self._say(pid=self._subject)
            return False
        os.setsid()
        signal.set_wakeup_fd(self._old_waker)
        signal.signal(signal.SIGCHLD, self._old_handler or signal.SIG_DFL)
        for each in (self._control, self._wake_up, self._waker):
            each.close()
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
