"""What a worker process does before and around its loop."""

import fcntl
import os
import select
import signal
import socket
import threading

from .transport import Transport
from .wire import Wire
from .worker import Worker


def run(
    worker: Worker, connection: socket.socket, lifeline: socket.socket, transport: Transport
) -> None:
    _end_with_parent(lifeline)
    # Ctrl-C and a scheduler's SIGTERM go to the whole group; what they mean is the parent's call.
    # A handler, not SIG_IGN, which programs started by the dataset would inherit.
    signal.set_wakeup_fd(-1)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    connection.setblocking(True)
    worker.serve(Wire(connection), transport)


def _end_with_parent(lifeline: socket.socket) -> None:
    """Nothing is ever sent on the lifeline: it becomes readable when the parent is gone."""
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
