"""The supervisor's end of a socket to a fork server or a reaper. Each line is a JSON object."""

import contextlib
import json
import select
import socket
import threading
import time
from pathlib import Path
from typing import Any

from ..core.errors import TargetError

CLOSE_SECONDS = 10.0
_ANSWER_SECONDS = 120.0


class Cancelled(BaseException):
    """Another thread has called the run off."""


class Connection:
    def __init__(
        self, end: socket.socket, python: str, log: Path, cancelled: threading.Event
    ) -> None:
        """The last line of `log` says why the other end has died, if it does."""
        self.alive = True
        self.answers: dict[str, Any] = {}
        self._end = end
        self._python = python
        self._log = log
        self._cancelled = cancelled
        self._partial = b""

    def ask(self, request: dict[str, Any]) -> None:
        with contextlib.suppress(ConnectionError):  # `expect` reports that.
            self._end.sendall(json.dumps(request).encode() + b"\n")

    def expect(self, key: str) -> Any:
        deadline = time.monotonic() + _ANSWER_SECONDS
        while key not in self.answers:
            if not self.alive or time.monotonic() > deadline:
                raise TargetError(
                    ": ".join([f"{self._python} could not run a scenario", *self._last_words()])
                )
            self.listen(0.1)
        return self.answers[key]

    def listen(self, seconds: float) -> None:
        """Sleep, but wake when the other end says something."""
        if self._cancelled.is_set():
            raise Cancelled
        self._receive(seconds)

    def hang_up(self, *, waits: bool = False) -> None:
        """With `waits`, `alive` then says whether the other end is still there."""
        with self._end, contextlib.suppress(OSError):
            self._end.shutdown(socket.SHUT_WR)
            deadline = time.monotonic() + CLOSE_SECONDS
            while waits and self.alive and (left := deadline - time.monotonic()) > 0:
                self._receive(left)

    def _receive(self, seconds: float) -> None:
        watch = select.poll()
        watch.register(self._end, select.POLLIN)
        if not watch.poll(int(seconds * 1000)):
            return
        try:
            data = self._end.recv(1 << 16)
        except ConnectionError:
            data = b""
        self.alive = bool(data)
        *lines, self._partial = (self._partial + data).split(b"\n")
        for line in lines:
            self.answers.update(json.loads(line))

    def _last_words(self) -> list[str]:
        with contextlib.suppress(FileNotFoundError):
            return self._log.read_text(errors="replace").strip().splitlines()[-1:]
        return []
