"""Steps that stop a loader in the middle of starting its worker processes."""

from __future__ import annotations

import contextlib
import errno
import inspect
import os
import sys
import threading
from dataclasses import dataclass, replace
from typing import Any, Iterator

from ..core.fields import one_of
from .base import Consumer, ConsumerStep, ScriptContext, State


def stop_at_first_worker(loader: Any, by: str, close: Any) -> bool:
    """Start an epoch, and stop it as soon as a process exists. Return whether one ever did."""
    import _thread

    consumer, stopped = os.getpid(), []
    closer = threading.Thread(target=close, daemon=True)

    def watch(frame: Any, event: str, argument: Any) -> None:
        forked = event == "c_return" and argument is os.fork
        launched = event == "return" and frame.f_code.co_name == "_launch"  # by multiprocessing
        if not (forked or launched):
            return
        sys.setprofile(None)
        if os.getpid() != consumer:
            return
        stopped.append(True)
        if by == "close":
            closer.start()
            closer.join(0.05)  # A correct close() may wait for this start, so the wait is timed.
        else:
            # This is what Ctrl-C does when any other thread is there to take the signal.
            _thread.interrupt_main()

    expected = Exception if by == "close" else KeyboardInterrupt
    sys.setprofile(watch)
    try:
        next(iter(loader), None)
    except expected:
        if not stopped:
            raise
    else:
        if stopped and by != "close":
            raise RuntimeError("the loader swallowed a Ctrl-C")
    finally:
        sys.setprofile(None)
    if stopped and by == "close":
        closer.join()
    return bool(stopped)


@dataclass(frozen=True)
class StopStart(ConsumerStep):
    """Only a loader whose contract has `interruptible_start` is held to this."""

    name, text = "stop-start", "start an epoch, and stop it by {by} as its first worker starts"
    starts_epoch = shuts_down = True
    by: str = one_of("interrupt", "close")
    """`close` is called from another thread."""

    def objection(self, state: State) -> str | None:
        is_ready = state.has_loader and not state.closed and not state.iterators
        return None if is_ready else "the loader is dropped, closed or in an epoch"

    def effect(self, state: State) -> State:
        return replace(state, closed=self.by == "close", abandoned=True)

    def perform(self, consumer: Consumer) -> None:
        loader = consumer.loader
        if loader is not None and stop_at_first_worker(loader, self.by, consumer.close_of(loader)):
            consumer.report_stopped_start()

    def script(self, context: ScriptContext) -> list[str]:
        source = inspect.getsource(stop_at_first_worker).replace("\n\n", "\n").splitlines()
        call = f"stop_at_first_worker(loader, {self.by!r}, lambda: loader.close())"
        return ["from typing import Any", *source, call]


@contextlib.contextmanager
def second_fork_fails() -> Iterator[list[bool]]:
    """The second fork fails, as at a process limit. The list says which forks failed."""
    fork, consumer = os.fork, os.getpid()
    failed: list[bool] = []

    def limited() -> int:
        if os.getpid() == consumer:
            failed.append(len(failed) == 1)
            if failed[-1]:
                raise BlockingIOError(errno.EAGAIN, os.strerror(errno.EAGAIN))
        return fork()

    os.fork = limited
    try:
        yield failed
    except Exception:
        if not any(failed):
            raise
    finally:
        os.fork = fork


class FailStart(ConsumerStep):
    """Any error will do, and so will an epoch with fewer workers."""

    name, text = "fail-start", "start an epoch in which the second fork fails, and leave it"
    starts_epoch = shuts_down = True

    def objection(self, state: State) -> str | None:
        return StopStart().objection(state)

    def effect(self, state: State) -> State:
        return replace(state, abandoned=True)

    def perform(self, consumer: Consumer) -> None:
        with second_fork_fails() as failed:
            consumer.start_epoch(0)
            next(consumer.iterators.pop(0, iter(())), None)
        if any(failed):
            consumer.report_stopped_start()

    def script(self, context: ScriptContext) -> list[str]:
        loader = context.build if context.rebuilt_each_epoch else "loader"
        return [
            "def no_more():",
            "    os.fork = fork",
            '    raise BlockingIOError(11, "Resource temporarily unavailable")',
            'fork, os.fork = os.fork, lambda: setattr(os, "fork", no_more) or fork()',
            "with contextlib.suppress(Exception):  # The second fork fails.",
            f"    next(iter({loader}))",
        ]
