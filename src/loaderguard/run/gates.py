"""The supervisor's side of the gates."""

import contextlib
import fcntl
import os

from ..protocol.folder import RunFolder


class Gates:
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._locks: dict[str, int] = {}

    def close_gate(self, name: str) -> None:
        if name in self._locks:
            return
        # The file is locked before it gets its name, so that nobody finds it open.
        draft = self._folder.gate("draft")
        self._locks[name] = os.open(draft, os.O_CREAT | os.O_WRONLY)
        fcntl.flock(self._locks[name], fcntl.LOCK_EX)
        os.rename(draft, self._folder.gate(name))

    def open_gate(self, name: str) -> None:
        if (lock := self._locks.pop(name, None)) is not None:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self._folder.gate(name))
            os.close(lock)

    def open_all(self) -> None:
        for name in list(self._locks):
            self.open_gate(name)
