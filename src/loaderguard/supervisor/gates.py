"""The supervisor's side of the gates."""

import contextlib
import fcntl
import os

from ..subject.link import Link


class Gates:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._locks: dict[str, int] = {}

    def shut(self, name: str) -> None:
        if name in self._locks:
            return
        # Locked before it gets its name, so that nobody finds it open.
        draft = self._link.gate("draft")
        self._locks[name] = os.open(draft, os.O_CREAT | os.O_WRONLY)
        fcntl.flock(self._locks[name], fcntl.LOCK_EX)
        os.rename(draft, self._link.gate(name))

    def open(self, name: str) -> None:
        if (lock := self._locks.pop(name, None)) is not None:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self._link.gate(name))
            os.close(lock)

    def close(self) -> None:
        for name in list(self._locks):
            self.open(name)
