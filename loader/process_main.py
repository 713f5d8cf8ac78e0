"""What a worker process does before and around its loop."""

import contextlib
import faulthandler
import fcntl
import os
import pickle
import select
import signal
import socket
import tempfile
import threading
from multiprocessing import reduction
from typing import IO, Any

from . import libc
from .shared_transport import Sender
from .slots import Slot, View
from .wire import Wire
from .worker import Worker

GROUP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
STACK_SIGNAL = signal.SIGUSR2


def _anonymous_file() -> IO[bytes]:
    try:
        return open(libc.memfd_create("loader-dataset"), "w+b")
    except OSError:
        return tempfile.TemporaryFile()


class WorkerPayload:
    """Passes the worker to a spawned process in a file. A forked process simply inherits it.

    multiprocessing would write it to a pipe, and block for ever if the child died before reading.
    """

    def __init__(self, worker: Worker | None, handle: Any = None) -> None:
        self._worker = worker
        self._handle = handle
        self.files = contextlib.ExitStack()

    def __reduce__(self) -> tuple[Any, ...]:
        file = self.files.enter_context(_anonymous_file())
        reduction.dump(self._worker, file, pickle.HIGHEST_PROTOCOL)
        file.seek(0)
        return WorkerPayload, (None, reduction.DupFd(file.fileno()))

    def load(self) -> Worker:
        if self._worker is None:
            with open(self._handle.detach(), "rb") as file:
                self._worker = pickle.load(file)
        return self._worker


def run(
    payload: WorkerPayload,
    connection: socket.socket,
    fd_socket: socket.socket,
    liveness: socket.socket,
) -> None:
    _end_with_parent(liveness)
    # Ctrl-C and a scheduler's SIGTERM go to the whole group, but only the parent should react.
    # We set a handler because programs that the dataset starts would inherit SIG_IGN.
    signal.set_wakeup_fd(-1)
    for number in GROUP_SIGNALS:
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, GROUP_SIGNALS)
    worker = payload.load()
    if worker.may_be_inspected:
        _allow_inspection(worker, liveness)
    connection.setblocking(True)
    worker.serve(Wire(connection), Sender(fd_socket, keeps_sharing=worker.keeps_sharing))


def _end_with_parent(liveness: socket.socket) -> None:
    """The parent never writes to this socket, so it is readable only once the parent has gone."""
    watch = select.poll()
    watch.register(liveness, select.POLLIN)

    def exit_if_closed(timeout_ms: int | None) -> None:
        if watch.poll(timeout_ms):
            os._exit(1)

    if hasattr(fcntl, "F_SETSIG"):
        # The kernel does the killing, so it works on a worker that is stuck holding the GIL.
        fcntl.fcntl(liveness, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(liveness, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(liveness, fcntl.F_SETFL, os.O_ASYNC)
        exit_if_closed(0)
    else:
        threading.Thread(target=exit_if_closed, args=(None,), daemon=True).start()


def _allow_inspection(worker: Worker, liveness: socket.socket) -> None:
    """Let the parent read our cursor and dump our stack, even while we are stuck."""
    faulthandler.register(STACK_SIGNAL, liveness.fileno(), all_threads=False)
    with contextlib.suppress(OSError):
        slot, descriptor = Slot.create(8)
        worker.source.cursor = memoryview(View(slot, 8).as_bytes()).cast("q")
        socket.send_fds(liveness, [b"\n"], [descriptor])
        os.close(descriptor)
