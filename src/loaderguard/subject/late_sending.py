"""A text leaf that is still being pickled, in a background thread, as its worker's exit ends."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import threading
from typing import Any


class LateText(str):
    """The thread goes on in an exit hook, and loses the GIL for good when it next lets go of it."""

    def __init__(self, text: str) -> None:
        self._exiting, self._pickled = threading.Event(), threading.Event()
        self._core = {min(os.sched_getaffinity(0))}
        atexit.register(self._at_exit)

    def _at_exit(self) -> None:
        if not self._pickled.is_set():
            sys.setswitchinterval(1)
            os.sched_setaffinity(0, self._core)
            self._exiting.set()
            self._pickled.wait(0.5)

    def __reduce_ex__(self, protocol: Any) -> Any:
        in_background = threading.current_thread() is not threading.main_thread()
        # Bounded, as a sound worker may wait for this thread before it exits.
        if in_background and self._exiting.wait(0.5):
            with contextlib.suppress(OSError):  # so that the main thread always runs first
                os.sched_setaffinity(0, self._core)
                os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
        self._pickled.set()
        return str, (str(self),)
