"""Workers as child processes. Each has its own socket, so there is no shared lock or feeder."""

import contextlib
import multiprocessing
import multiprocessing.forkserver
import multiprocessing.resource_tracker
import os
import select
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from multiprocessing.connection import wait
from multiprocessing.context import BaseContext
from typing import Any

from . import interrupts, libc, lifecycle, open_files, process_main
from .errors import StoppedError, WorkerError
from .messages import Fetch, Request
from .pickling import Portable
from .pool import Pool
from .shared_transport import Receiver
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


@contextlib.contextmanager
def _group_signals_blocked(context: Any) -> Iterator[None]:
    """A worker inherits the mask, so that Ctrl-C cannot hit it before it has its handlers."""
    if (method := context.get_start_method()) == "spawn":
        multiprocessing.resource_tracker.ensure_running()  # Its start would clear the mask.
    # A fork server would keep the mask, and pass it on to children that are not ours.
    held = () if method == "forkserver" else process_main.GROUP_SIGNALS
    before = signal.pthread_sigmask(signal.SIG_BLOCK, held)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _forget_inherited_fork_server() -> None:
    """multiprocessing fails in a forked child, because it polls the parent's server as its own."""
    server: Any = multiprocessing.forkserver._forkserver
    if server._forkserver_pid is None:
        return
    try:
        os.waitid(os.P_PID, server._forkserver_pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        os.close(server._forkserver_alive_fd)
        server._forkserver_pid = server._forkserver_alive_fd = None


def _is_plain(indices: Any) -> bool:
    kinds = set(map(type, indices)) if type(indices) is list else {type(indices)}
    return kinds <= {int, str, type(None)}


class Child:
    """The parent's side of one worker process."""

    def __init__(self) -> None:
        ours, self._theirs = zip(*(socket.socketpair() for _ in range(3)), strict=True)
        connection, fd_socket, self._liveness = ours
        connection.setblocking(False)
        self.wire = Wire(connection)
        self.transport = Receiver(fd_socket)
        self.process: Any = None
        self.ended = -1
        """A descriptor that reports `end_event` once the process has ended."""
        self.end_event = select.POLLIN

    def start(self, context: Any, worker: Worker) -> None:
        payload = process_main.WorkerPayload(worker)
        process = context.Process(
            target=process_main.run,
            args=(payload, *self._theirs),
            name=worker.process_name(),
            daemon=worker.is_daemon,
        )
        try:
            with payload.files, _group_signals_blocked(context):
                process.start()
                self.process = process
        finally:
            for pipe_end in self._theirs:
                pipe_end.close()
        try:
            self.ended = libc.pidfd_open(process.pid)
        except OSError:
            # This is second best, because a process that the dataset forks holds the socket open.
            # The sentinel is worse: under a fork server it also reports the server's death.
            self.ended, self.end_event = os.dup(self._liveness.fileno()), select.POLLHUP

    def ends_by(self, deadline: float) -> bool:
        if self.ended < 0:
            return True
        watch = select.poll()
        watch.register(self.ended, self.end_event)
        return bool(watch.poll(max(0.0, deadline - time.monotonic()) * 1000))

    def inspect(self) -> tuple[int | None, str]:
        """The worker's cursor and stack. See `process_main._allow_inspection`."""
        cursor, stack = None, b""
        if wait([self._liveness], 0):
            for descriptor in socket.recv_fds(self._liveness, 1, 1)[1]:
                cursor = int.from_bytes(os.pread(descriptor, 8, 0), sys.byteorder, signed=True)
                os.close(descriptor)
            os.kill(self.process.pid, process_main.STACK_SIGNAL)
            # The dump has no end marker and the worker may never finish it, so each wait is timed.
            while wait([self._liveness], 0.05 if stack else 1.0) and (
                more := self._liveness.recv(1 << 16)
            ):
                stack += more
        # The frames below `serve` are the parent's, from the time of the fork.
        own_frames, last, _ = stack.decode(errors="replace").partition(" in serve\n")
        return cursor, own_frames + last

    def reap(self, deadline: float) -> None:
        if self.process is None:
            return
        if self.ended < 0 or not self.ends_by(deadline):
            self.process.kill()
            # multiprocessing will not signal a worker whose fork server has died, but this will.
            with contextlib.suppress(OSError):
                self._liveness.shutdown(socket.SHUT_RDWR)
        self.process.join()

    def close(self) -> None:
        self.wire.socket.close()
        self.transport.close()
        self._liveness.close()
        ended, self.ended, self.process = self.ended, -1, None
        if ended >= 0:
            os.close(ended)


class ProcessPool(Pool):
    grace = 0.5
    patience = 5.0
    """PyTorch waits this long for each worker in turn."""

    def __init__(self, workers: Sequence[Worker], context: BaseContext | None) -> None:
        super().__init__(workers)
        self.context = context or multiprocessing.get_context()
        self.children: list[Child] = []
        self._poll = select.poll()
        self._worker_of: dict[int, int] = {}
        self._lock = threading.RLock()
        """Held to start, poll or close the children, so that none closes while it is in use."""
        self._finisher: threading.Thread | None = None
        self._reads_are_over = threading.Event()

    def start(self) -> None:
        if self.context.get_start_method() == "forkserver":
            _forget_inherited_fork_server()
        for worker in self.workers:
            with interrupts.deferred(), self._lock:
                self._start_child(worker)

    def _start_child(self, worker: Worker) -> None:
        if self.halted:
            raise StoppedError
        worker.own_process = True
        child = Child()
        self.children.append(child)
        self.transports.append(child.transport)
        child.start(self.context, worker)
        watched = {child.wire.socket.fileno(): select.POLLIN, child.ended: child.end_event}
        for descriptor, event in watched.items():
            self._worker_of[descriptor] = worker.id
            self._poll.register(descriptor, event)
        if self.halted:  # Another thread's `halt` may have come too early to see this child.
            self.halt()

    def send(self, worker: int, request: Request) -> None:
        wire = self.children[worker].wire
        if isinstance(request, Fetch) and not _is_plain(request.indices):
            # Indices may be tensors, each a view of the whole epoch's order.
            request = request._replace(indices=Portable(request.indices))
        with contextlib.suppress(EOFError):  # `collect` will report the death.
            wire.send(request)
            if wire.unsent:
                self._poll.modify(wire.socket, select.POLLIN | select.POLLOUT)

    def collect(self, timeout: float | None) -> None:
        # `halt` takes no lock and ends this wait, so `join` is never kept waiting for it.
        with self._lock:
            if self.halted:
                raise StoppedError
            self.is_waiting = True
            ready = self._poll.poll(None if timeout is None else min(timeout, 86_400) * 1000)
            self.is_waiting = False
            for descriptor, events in ready:
                worker = self._worker_of[descriptor]
                if self.halted or not self._exchange(worker, descriptor, events):
                    raise StoppedError() if self.halted else self.death_error(worker)

    def _exchange(self, worker: int, descriptor: int, events: int) -> bool:
        """Handle one ready descriptor. Return False if the worker has gone."""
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

    def inspect(self, worker: int) -> tuple[int | None, str]:
        with self._lock:
            return self.children[worker].inspect()

    def death_error(self, worker: int) -> Exception:
        child = self.children[worker]
        child.reap(time.monotonic() + self.grace)
        status = child.process.exitcode
        if status is not None and status < 0:
            names = {number.value: number.name for number in signal.Signals}
            cause = f"was killed by {names.get(-status, f'signal {-status}')}"
        elif status == 255 and self.context.get_start_method() == "forkserver":
            cause = "exited with status 255, or ended after the fork server that would know how"
        else:
            cause = f"exited with status {status}"
        return WorkerError(f"worker {worker} (pid {child.process.pid}) {cause}")

    def halt(self) -> None:
        self.halted = True
        for child in self.children:
            with contextlib.suppress(OSError):
                child.wire.socket.shutdown(socket.SHUT_RDWR)

    def join(self, deadline: float) -> bool:
        with self._lock:
            is_late = not self._finisher and not all(c.ends_by(deadline) for c in self.children)
            if is_late and self.patience:
                self._finish_in_background()
            if self._is_finishing():
                return False
            self._reap()
        return True

    def _reap(self) -> None:
        with self._lock:
            for child in self.children:
                child.reap(0)
                child.close()

    def _is_finishing(self) -> bool:
        return self._finisher is not None and not self._reads_are_over.is_set()

    def _finish_in_background(self) -> None:
        self._finisher = threading.Thread(target=self._finish, name="loader-finisher", daemon=True)
        try:
            self._finisher.start()
        except RuntimeError:  # No thread can be started, so the caller has to wait.
            self._finisher = None
            self._finish()

    def _finish(self) -> None:
        for child in self.children:
            child.ends_by(time.monotonic() + self.patience)
        self._reads_are_over.set()
        self._reap()
        lifecycle.forget(self)

    def wait_for_reads(self) -> None:
        finisher = self._finisher
        if finisher is None or finisher is threading.current_thread():
            return
        self._reads_are_over.wait()
        # A signal handler may be calling this inside `collect`, whose lock the finisher then lacks.
        with interrupts.deferred():
            self._reap()
        finisher.join(self.grace)

    def is_writing(self) -> bool:
        processes = [child.process for child in self.children] if self._is_finishing() else []
        return any(open_files.writes_own_file(process.pid) for process in filter(None, processes))

    def disown(self) -> None:
        super().disown()
        self._finisher = None
        self._lock = threading.RLock()  # A thread that did not survive the fork may hold it.
        for child in self.children:
            # Otherwise this process would try to join its parent's workers when it exits.
            multiprocessing.process._children.discard(child.process)  # type: ignore[attr-defined]
            child.close()
