"""Makes two races happen that a job meets only now and then."""

from __future__ import annotations

import os
import sys
import threading
import time
from typing import Any

_PAUSE_SECONDS = 0.001
_PAUSES = 200
_LOCK_SECONDS = 0.5
_LOCKS = (type(threading.Lock()), type(threading.RLock()))


def pause_after_seeks_in_workers() -> None:
    """Give other workers time to move a shared offset. Reads under a lock stay correct."""
    pauses = iter(range(_PAUSES))
    calls = iter(range(1000 * _PAUSES))

    def pause(frame: Any, event: str, function: Any) -> None:
        is_a_seek = event == "c_return" and getattr(function, "__name__", "") in ("seek", "lseek")
        is_a_seek = is_a_seek and "_loaderguard" not in frame.f_globals.get("__name__", "")
        if is_a_seek:
            time.sleep(_PAUSE_SECONDS)
        if next(pauses if is_a_seek else calls, None) is None:
            sys.setprofile(None)

    os.register_at_fork(after_in_child=lambda: sys.setprofile(pause))


def wait_for_a_held_lock(objects: dict[str, Any]) -> None:
    """If another thread takes one of the dataset's locks now and then, fork at such a moment."""
    locks = [value for value in objects.values() if type(value) in _LOCKS]
    deadline = time.monotonic() + _LOCK_SECONDS
    while locks and threading.active_count() > 1 and time.monotonic() < deadline:
        # Only its repr says whether a reentrant lock is held.
        if any(repr(lock).startswith("<locked") for lock in locks):
            return
        time.sleep(_PAUSE_SECONDS)
