"""Keeps the end of a job's error output, where a traceback at exit would be."""

import contextlib
import os
import stat
import time
from collections import deque

from ...observe.linux import process

STDOUT, STDERR = 1, 2
_KEPT_BYTES = 1 << 18


class Output:
    """The job's streams are its own. A subclass reads what goes to standard error."""

    def __init__(self) -> None:
        self.stdout: int | None = None
        self.stderr: int | None = None
        """The descriptors to give to the job in place of ours."""
        self.helpers: set[int] = set()
        self.terminal: str | None = None
        """The name of a terminal that stands in for the user's."""
        self._chunks: deque[tuple[float, bytes]] = deque()
        self._kept = 0

    def start(self) -> None:
        """The job is about to be started."""

    def let_go(self) -> None:
        """The job has been started, and has its own copies of our descriptors."""

    def catch_up(self) -> None:
        """Keep what has been written by now."""

    def finish(self) -> None:
        self.catch_up()

    def resize(self) -> None:
        """The user's terminal has changed its size."""

    def send_keys(self, keys: bytes) -> None:
        """Type on `terminal`."""

    def printed_since(self, since: float) -> bytes:
        return b"".join(data for when, data in self._chunks.copy() if when > since)

    def _keep(self, data: bytes) -> None:
        self._chunks.append((time.monotonic(), data))
        self._kept += len(data)
        while self._kept > _KEPT_BYTES:
            self._kept -= len(self._chunks.popleft()[1])


class LogFile(Output):
    """A regular file is left to the job, which may seek in it or sync it, and is read behind it."""

    def __init__(self) -> None:
        super().__init__()
        self._read_to = os.fstat(STDERR).st_size

    @staticmethod
    def is_standard_error() -> bool:
        return stat.S_ISREG(os.fstat(STDERR).st_mode)

    def catch_up(self) -> None:
        with contextlib.suppress(OSError), process.reopened(STDERR) as file:
            size = file.seek(0, os.SEEK_END)
            start = file.seek(max(min(self._read_to, size), size - _KEPT_BYTES))
            if data := file.read(size - start):
                self._keep(data)
            self._read_to = size
