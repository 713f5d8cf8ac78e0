"""Workers as child processes, each on its own socket: no shared lock, no feeder thread."""

import contextlib
import multiprocessing
import os
import select
import signal
import socket
import threading
import time
from collections.abc import Sequence
from multiprocessing.connection import wait
from multiprocessing.context import BaseContext
from typing import Any

from . import process_main
from .errors import StoppedError, WorkerError
from .messages import Order
from .pool import Pool
from .transport import PickleTransport, Transport
from .wire import Wire
from .worker import Worker


def as_context(context: BaseContext | str | None) -> BaseContext | None:
    if context is None or isinstance(context, BaseContext):
        return context
    methods = multiprocessing.get_all_start_methods()
    if context not in methods:
        error = ValueError if isinstance(context, str) else TypeError
        raise error(
            f"multiprocessing_context must be a context or one of {methods}, not {context!r}"
        )
    return multiprocessing.get_context(context)


class Child:
    """The parent's side of one worker process."""

    def __init__(self) -> None:
        connection, self._far_connection = socket.socketpair()
        self._lifeline, self._far_lifeline = socket.socketpair()
        connection.setblocking(False)
        self.wire = Wire(connection)
        self.process: Any = None
        self.ended = -1
        """A descriptor that is readable once the process has ended."""

    def start(self, context: Any, worker: Worker, transport: Transport) -> None:
        # Not a daemon, so that a dataset may start processes of its own.
        process = context.Process(
            target=process_main.run,
            args=(worker, self._far_connection, self._far_lifeline, transport),
            name=f"loader-worker-{worker.id}",
            daemon=False,
        )
        with self._far_connection, self._far_lifeline:
            process.start()
            self.process = process
        try:
            # The sentinel would stay open in any process that the dataset forks.
            self.ended = os.pidfd_open(process.pid)
        except (AttributeError, OSError):
            self.ended = os.dup(process.sentinel)

    def reap(self, deadline: float) -> None:
        if self.process is None:
            return
        if self.ended < 0 or not wait([self.ended], max(0.0, deadline - time.monotonic())):
            self.process.kill()
        self.process.join()

    def close(self) -> None:
        self.wire.socket.close()
        self._lifeline.close()
        ended, self.ended, self.process = self.ended, -1, None
        if ended >= 0:
            os.close(ended)


class ProcessPool(Pool):
    grace = 0.5

    def __init__(self, workers: Sequence[Worker], context: BaseContext | None) -> None:
        super().__init__(workers)
        self.context = context or multiprocessing.get_context()
        self.children: list[Child] = []
        self._poll = select.poll()
        self._worker_of: dict[int, int] = {}
        self._joining = threading.RLock()

    def start(self) -> None:
        for worker in self.workers:
            worker.own_process = True
            child = Child()
            self.children.append(child)
            self.transports.append(PickleTransport())
            child.start(self.context, worker, self.transports[-1])
            for descriptor in (child.wire.socket.fileno(), child.ended):
                self._worker_of[descriptor] = worker.id
                self._poll.register(descriptor, select.POLLIN)

    def send(self, worker: int, order: Order) -> None:
        wire = self.children[worker].wire
        with contextlib.suppress(EOFError):  # `collect` reports the death
            wire.send(order)
            if wire.unsent:
                self._poll.modify(wire.socket, select.POLLIN | select.POLLOUT)

    def collect(self, timeout: float | None) -> None:
        for descriptor, events in self._poll.poll(None if timeout is None else timeout * 1000):
            worker = self._worker_of[descriptor]
            if self.halted or not self._exchange(worker, descriptor, events):
                raise StoppedError() if self.halted else self.obituary(worker)

    def _exchange(self, worker: int, descriptor: int, events: int) -> bool:
        """False if the worker has gone."""
        child = self.children[worker]
        if descriptor == child.ended:
            return False
        try:
            if events & select.POLLOUT:
                child.wire.flush()
                if not child.wire.unsent:
                    self._poll.modify(descriptor, select.POLLIN)
            for reply in child.wire.receive(block=False):
                self.deliver(worker, reply)
        except EOFError:
            return False
        return True

    def obituary(self, worker: int) -> Exception:
        child = self.children[worker]
        child.reap(time.monotonic() + self.grace)
        status = child.process.exitcode
        if status is not None and status < 0:
            names = {number.value: number.name for number in signal.Signals}
            cause = f"was killed by {names.get(-status, f'signal {-status}')}"
        else:
            cause = f"exited with status {status}"
        return WorkerError(f"worker {worker} (pid {child.process.pid}) {cause}")

    def halt(self) -> None:
        self.halted = True
        for child in self.children:
            with contextlib.suppress(OSError):
                child.wire.socket.shutdown(socket.SHUT_RDWR)

    def join(self, deadline: float) -> bool:
        with self._joining:
            for child in self.children:
                child.reap(deadline)
                child.close()
        return True

    def disown(self) -> None:
        super().disown()
        for child in self.children:
            # Or this process would try to join its parent's workers when it exits.
            multiprocessing.process._children.discard(child.process)  # type: ignore[attr-defined]
            child.close()
