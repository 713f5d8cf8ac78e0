"""Who stops the background work, and why that always ends.

1. Whatever runs in the background is a `Running` part, held through a `Lease`. Only what the user
   holds (loader, iterator) refers to the lease, and the part never refers back. So the part stops
   when its last user goes, with no help from the cycle collector.
2. Stopping has two phases. `halt` wakes every wait and never blocks. `join` comes after it and
   has one deadline for all workers. Threads that miss it are reported. Processes that miss it may
   finish their read in the background, for a bounded time, and are then killed. `close()`, the next
   epoch and the program's end wait for that (see `wait_for_reads`).
3. No wait survives `halt`. Workers wait only for a request or to send a reply, and `halt` closes
   that channel. A worker produces one batch for each request, so nothing piles up.
4. What still runs when the program ends is stopped after its own threads have finished and before
   its first exit hook, which may tear down what a transform needs.
5. If the program is killed, no code of ours runs. The kernel then closes each worker's
   liveness socket, and that kills the worker (see `process_main`).
6. A forked child owns none of this. It closes its copies of the descriptors and forgets the parts.
7. A stop may come at any moment of a start, from another thread or a signal handler. A part is
   registered before it starts, and starts no process once it is halted. Signal handlers are
   deferred while a process starts and during a stop (see `interrupts`).
"""

import atexit
import multiprocessing.util
import os
import threading
import time
import warnings
import weakref
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

from . import interrupts


class Running:
    """Threads or processes that work in the background."""

    grace: float
    """Seconds that `join` allows for the read in flight."""
    patience = 0.0
    """Further seconds that each worker's read gets in the background."""
    halted = False

    def halt(self) -> None:
        """Tell everything to end. Never blocks; may be called again, from any thread."""
        raise NotImplementedError

    def join(self, deadline: float) -> bool:
        """Wait for the end. Return False if it is still to come, or the caller cannot wait."""
        raise NotImplementedError

    def wait_for_reads(self) -> None:
        """Wait for the reads that `join` has left to finish in the background."""

    def is_writing(self) -> bool:
        """Whether one of those reads has a file open for writing."""
        return False

    def disown(self) -> None:
        """In a forked child, release this part without touching the parent's workers."""
        self.halted = True


class RunningThreads(Running):
    grace = 5.0

    def __init__(self) -> None:
        self.threads: list[threading.Thread] = []

    def start_thread(self, thread: threading.Thread) -> None:
        thread.daemon = True  # Otherwise the interpreter would join it before we halt it.
        thread.start()
        self.threads.append(thread)

    def join(self, deadline: float) -> bool:
        if threading.current_thread() in self.threads:  # The collector can run on any thread.
            return False
        for thread in self.threads:
            thread.join(max(0.0, deadline - time.monotonic()))
        if stuck := [thread.name for thread in self.threads if thread.is_alive()]:
            message = f"still inside the dataset after {self.grace:g} s: {', '.join(stuck)}"
            warnings.warn(message, RuntimeWarning, stacklevel=1)
        return True


T = TypeVar("T")
R = TypeVar("R", bound=Running)


class Lease(Generic[R]):
    """Keeps `part` running until `close()`, the last reference, or the program's end."""

    def __init__(self, part: R) -> None:
        self.part = part
        _arrange_stop_at_exit()
        _running.add(part)

    def close(self) -> None:
        stop([self.part])

    def __del__(self) -> None:
        # An interrupt may have cut `__init__` short.
        if not hasattr(self, "part") or self.part.halted:
            return
        try:
            self.close()
        except KeyboardInterrupt:
            self.close()  # The interrupt may have come before the handlers were deferred.
            interrupts.repeat_ctrl_c()


class WeakGroup(Generic[T]):
    """A weak set that one thread may read while another adds to it."""

    def __init__(self) -> None:
        self._references: set[weakref.ref[T]] = set()

    def add(self, member: T) -> None:
        self._references.add(weakref.ref(member, self._references.discard))

    def __iter__(self) -> Iterator[T]:
        members = [reference() for reference in self._references.copy()]
        return (member for member in members if member is not None)


_running: set[Running] = set()
_arranged = False


def stop(parts: Iterable[Running]) -> None:
    ours = [part for part in parts if part in _running]
    if not ours:
        return
    with interrupts.deferred():
        for part in ours:
            part.halt()
        started = time.monotonic()
        for part in ours:
            if part.join(started + part.grace):
                forget(part)
    # The program must not go on to find a file half written.
    wait_for_reads([part for part in ours if part.is_writing()])


def forget(part: Running) -> None:
    _running.discard(part)


def wait_for_reads(parts: Iterable[Running] | None = None) -> None:
    """Wait until these stopped parts, or all stopped parts, have ended. Ctrl-C ends the wait."""
    for part in _running.copy() if parts is None else parts:
        if part in _running:
            part.wait_for_reads()


def _stop_everything() -> None:
    for part in _running.copy():
        if not part.halted:  # Nothing asked for these reads, so the exit does not wait long.
            part.patience = 0.0
    stop(_running.copy())
    wait_for_reads()


def _arrange_stop_at_exit() -> None:
    global _arranged
    if _arranged:
        return
    _arranged = True
    # Exit hooks run last in, first out, so ours is registered as late as can be: when the main
    # thread ends. concurrent.futures relies on the same private hook.
    try:
        threading._register_atexit(atexit.register, _stop_everything)  # type: ignore[attr-defined]
    except RuntimeError:  # The main thread has already ended.
        atexit.register(_stop_everything)
    # A multiprocessing child joins its own children before either of those hooks runs.
    multiprocessing.util.Finalize(None, _stop_everything, exitpriority=100)


def _disown_everything() -> None:
    global _arranged
    _arranged = False
    while _running:
        _running.pop().disown()


os.register_at_fork(after_in_child=_disown_everything)
