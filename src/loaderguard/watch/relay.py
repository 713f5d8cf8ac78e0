"""Passes a job's error output on, and keeps its end, where a traceback at exit would be."""

import contextlib
import os
import pty
import select
import termios
import threading
import time
import tty
from collections import deque

_KEPT_BYTES = 1 << 18
_SMALL_READ = 1024
_PAUSE_SECONDS = 0.02
"""After a small read, more is left to gather. A wake for each line of a chatty job would cost."""
_STDOUT, _STDERR = 1, 2


class Relay:
    """Standard output is left alone, unless it goes to the same place and so must stay in order."""

    def __init__(self) -> None:
        self._is_terminal = os.isatty(_STDERR)
        self._source, self.stderr = pty.openpty() if self._is_terminal else os.pipe()
        self.stdout = self.stderr if _go_to_one_place() else None
        if self._is_terminal:
            tty.setraw(self.stderr)  # The real terminal does the translating.
            self.resize()
        self._chunks: deque[tuple[float, bytes]] = deque()
        self._kept = 0
        self._stop, self._stopper = os.pipe()
        self._thread = threading.Thread(target=self._pass_on, daemon=True)

    def start(self) -> None:
        """The job has its end by now."""
        os.close(self.stderr)
        self._thread.start()

    def resize(self) -> None:
        if self._is_terminal:
            with contextlib.suppress(termios.error):
                termios.tcsetwinsize(self._source, termios.tcgetwinsize(_STDERR))

    def finish(self) -> None:
        """Pass on what has been written. A process that is left behind may never close its end."""
        os.write(self._stopper, b"\0")
        self._thread.join()

    def printed_since(self, since: float) -> bytes:
        return b"".join(data for when, data in self._chunks.copy() if when > since)

    def _pass_on(self) -> None:
        # A terminal ends with an error. If our own reader leaves, the job must see that too.
        with contextlib.suppress(OSError):
            while self._source in select.select([self._source, self._stop], [], [])[0]:
                if not (data := os.read(self._source, 1 << 16)):
                    break
                self._keep(data)
                _write_all(data)
                if len(data) < _SMALL_READ:
                    time.sleep(_PAUSE_SECONDS)
        os.close(self._source)

    def _keep(self, data: bytes) -> None:
        self._chunks.append((time.monotonic(), data))
        self._kept += len(data)
        while self._kept > _KEPT_BYTES:
            self._kept -= len(self._chunks.popleft()[1])


def _go_to_one_place() -> bool:
    with contextlib.suppress(OSError):
        return os.path.sameopenfile(_STDOUT, _STDERR)
    return False


def _write_all(data: bytes) -> None:
    while data:
        select.select([], [_STDERR], [])  # Another program may have made it non-blocking.
        with contextlib.suppress(BlockingIOError):
            data = data[os.write(_STDERR, data) :]
