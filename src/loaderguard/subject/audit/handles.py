"""The files, connections and locks that a loader's workers inherit, and ways to provoke them."""

from __future__ import annotations

import contextlib
import io
import os
import socket
import stat
import sys
import threading
import time
from typing import Any, Iterator

from ... import linux
from .attributes import walk
from .events import HandleUsed

_PAUSE_SECONDS = 0.001
_LOCK_SECONDS = 0.5
_LOCKS = (type(threading.Lock()), type(threading.RLock()))


class Handles:
    """Forked processes share each open file's offset, so the consumer sees its workers move it."""

    def __init__(self, earlier: set[int], roots: dict[str, Any]) -> None:
        """The descriptors in `earlier` were open before the user's code ran."""
        self._names: dict[int, str] = {}
        self._connections = []
        for name, each in walk(roots):
            with contextlib.suppress(OSError, ValueError):  # It is closed, or not connected.
                if issubclass(type(each), io.IOBase):
                    self._names.setdefault(each.fileno(), name)
                elif issubclass(type(each), socket.socket):
                    each.getpeername()
                    self._connections.append(HandleUsed("a connection", name))
        self._paths = {n: p for n, p in linux.descriptors(os.getpid()).items() if n not in earlier}
        places = {number: _offset_and_identity(number) for number in self._paths}
        self._places = {number: each for number, each in places.items() if each is not None}

    @property
    def has_a_file(self) -> bool:
        return bool(self._places)

    def newly_used(self) -> Iterator[HandleUsed]:
        """Each is given once. Whether a connection is used cannot be seen, so all count."""
        while self._connections:
            yield self._connections.pop()
        for number, (offset, identity) in list(self._places.items()):
            now = _offset_and_identity(number)
            if now is not None and now[1] == identity and now[0] != offset:
                del self._places[number]
                yield HandleUsed(f"the file {self._paths[number]}", self._names.get(number))


def _offset_and_identity(descriptor: int) -> tuple[int, object] | None:
    """The identity includes the size, so that a log, which grows, never counts as read."""
    with contextlib.suppress(OSError):
        status = os.fstat(descriptor)
        if stat.S_ISREG(status.st_mode):
            return os.lseek(descriptor, 0, os.SEEK_CUR), (status.st_ino, status.st_size)
    return None


@contextlib.contextmanager
def pausing_after_seeks() -> Iterator[None]:
    """Give other workers time to move a shared offset. Reads under a lock stay correct."""

    def pause(frame: Any, event: str, function: Any) -> None:
        if event == "c_return" and getattr(function, "__name__", "") in ("seek", "lseek"):
            time.sleep(_PAUSE_SECONDS)

    previous = sys.getprofile()
    sys.setprofile(pause)
    try:
        yield
    finally:
        sys.setprofile(previous)


def wait_for_a_held_lock(roots: dict[str, Any]) -> None:
    """If another thread takes one of the dataset's locks now and then, fork at such a moment."""
    if threading.active_count() == 1:
        return
    locks = [each for _, each in walk(roots) if type(each) in _LOCKS]
    deadline = time.monotonic() + _LOCK_SECONDS
    # Only its repr says whether a reentrant lock is held.
    while locks and time.monotonic() < deadline:
        if any(repr(each).startswith("<locked") for each in locks):
            return
        time.sleep(_PAUSE_SECONDS)
