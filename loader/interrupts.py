"""Keeps signal handlers from raising while a process or a descriptor has no owner yet.

A signal mask is not enough. The kernel gives the signal to any other thread, such as a progress
bar's, and Python still runs the handler on the main thread.
"""

import _signal  # type: ignore[import-not-found]
import _thread
import contextlib
import functools
import os
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from . import libc

_EVERY_SIGNAL = tuple(signal.valid_signals())


class _Deferral:
    """Stands in for one signal's handler."""

    def __init__(self, number: int, handler: Callable[[int, FrameType | None], Any]) -> None:
        self._number = number
        self._handler = handler
        self._restore_action = libc.save_signal_action(number)
        self._pid: int | None = os.getpid()
        self._pending = False

    def __call__(self, number: int, frame: FrameType | None) -> None:
        # A second Ctrl-C gets through, so that the user can still leave a start-up that hangs.
        if self._pid != os.getpid() or (self._pending and number == signal.SIGINT):
            self._pending = False
            self._handler(number, frame)
        else:
            self._pending = True

    def install(self, handler: Any) -> None:
        _signal.signal(self._number, handler)
        self._restore_action()  # A native library may have put its own handler over Python's.

    def end(self) -> None:
        self._pid = None
        self.install(self._handler)
        if self._pending:
            self._handler(self._number, None)


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """Run Python's signal handlers after the block, not inside it."""
    # `_signal` is used because `signal` converts each handler to an enum, which is much slower.
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in _EVERY_SIGNAL:
                if callable(handler := _signal.getsignal(number)):
                    deferral = _Deferral(number, handler)
                    stack.callback(deferral.end)
                    deferral.install(deferral)
        yield


class Finalizer(functools.partial[object]):
    """Calls a native function when it is dropped.

    No Python code runs, and so no signal handler. A `__del__` written in Python could be cut short
    by Ctrl-C, which would lose both the clean-up and the KeyboardInterrupt.
    """

    __del__ = functools.partial.__call__


def repeat_ctrl_c() -> None:
    """Raise KeyboardInterrupt again soon. Python drops one that is raised inside a finaliser."""
    # The new thread has to wait for the GIL, and by then the finaliser has usually returned.
    _thread.start_new_thread(_thread.interrupt_main, ())
