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

from .shared_transport import Sender
from .slots import Slot, View
from .wire import Wire
from .worker import Worker

GROUP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
STACK_SIGNAL = signal.SIGUSR2


def _nameless_file() -> IO[bytes]:
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("loader-dataset"), "w+b")
    return tempfile.TemporaryFile()


class Luggage:
    """Carries the worker to a new interpreter in a file, where a fork simply inherits it.

    multiprocessing writes arguments to a pipe, and waits for ever if the child dies first.
    """

    def __init__(self, worker: Worker | None, handle: Any = None) -> None:
        self._worker = worker
        self._handle = handle
        self.files = contextlib.ExitStack()

    def __reduce__(self) -> tuple[Any, ...]:
        file = self.files.enter_context(_nameless_file())
        reduction.dump(self._worker, file, pickle.HIGHEST_PROTOCOL)
        file.seek(0)
        return Luggage, (None, reduction.DupFd(file.fileno()))

    def open(self) -> Worker:
        if self._worker is None:
            with open(self._handle.detach(), "rb") as file:
                self._worker = pickle.load(file)
        return self._worker


def run(
    luggage: Luggage, connection: socket.socket, handover: socket.socket, lifeline: socket.socket
) -> None:
    _end_with_parent(lifeline)
    # Ctrl-C and a scheduler's SIGTERM go to the whole group; what they mean is the parent's call.
    # A handler, not SIG_IGN, which programs started by the dataset would inherit.
    signal.set_wakeup_fd(-1)
    for number in GROUP_SIGNALS:
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, GROUP_SIGNALS)
    worker = luggage.open()
    if worker.may_be_inspected:
        _allow_inspection(worker, lifeline)
    connection.setblocking(True)
    worker.serve(Wire(connection), Sender(handover))


def _end_with_parent(lifeline: socket.socket) -> None:
    """The parent never sends on the lifeline: it becomes readable when the parent is gone."""
    watch = select.poll()
    watch.register(lifeline, select.POLLIN)

    def exit_if_cut(timeout_ms: int | None) -> None:
        if watch.poll(timeout_ms):
            os._exit(1)

    if hasattr(fcntl, "F_SETSIG"):
        # The kernel does the killing, so it works on a worker that is stuck holding the GIL.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
        exit_if_cut(0)
    else:
        threading.Thread(target=exit_if_cut, args=(None,), daemon=True).start()


def _allow_inspection(worker: Worker, lifeline: socket.socket) -> None:
    """Leave the parent our cursor, and a way to get our stack. Neither needs us to respond."""
    faulthandler.register(STACK_SIGNAL, lifeline.fileno(), all_threads=False)
    with contextlib.suppress(OSError):
        slot, descriptor = Slot.create(8)
        worker.source.cursor = memoryview(View(slot, 8).as_bytes()).cast("q")
        socket.send_fds(lifeline, [b"\n"], [descriptor])
        os.close(descriptor)
