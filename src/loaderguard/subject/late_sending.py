"""A text leaf that is still being pickled, in a background thread, as its worker's exit ends.

Scripts carry a copy of this file, so it makes its own scheduler calls.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import threading
import time
from typing import Any, Callable


class AfterExitHooks:
    """The interpreter drops the hooks' arguments once the last hook has run."""

    def __init__(self, action: Callable[[], None]) -> None:
        self._action = action
        atexit.register(id, self)

    def __del__(self) -> None:
        self._action()


class LateText(str):
    """The thread goes on after the exit hooks, and so never regains the GIL once it lets go."""

    def __init__(self, text: str) -> None:
        self._exiting, self._pickled = threading.Event(), threading.Event()
        self._core = {min(os.sched_getaffinity(0))}
        AfterExitHooks(self._let_it_go_on)

    def _let_it_go_on(self) -> None:
        if not self._pickled.is_set():
            sys.setswitchinterval(1)
            os.sched_setaffinity(0, self._core)
            self._exiting.set()
            self._pickled.wait(0.5)

    def __reduce_ex__(self, protocol: Any) -> Any:
        in_background = threading.current_thread() is not threading.main_thread()
        # The wait is bounded, as a correct worker may wait for this thread before it exits.
        if in_background and self._exiting.wait(0.5):
            _fall_behind(self._core)
        self._pickled.set()
        return str, (str(self),)


def _fall_behind(core: set[int]) -> None:
    """From now on, another thread that wakes on this core runs before this one."""
    with contextlib.suppress(OSError):
        os.sched_setaffinity(0, core)
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    spent = time.thread_time() + 0.003
    while time.thread_time() < spent:  # Until then the scheduler would still owe it a turn.
        pass
