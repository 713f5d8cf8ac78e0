"""An idle process that shows which signals went to a whole process group.

Linux does not say whether a signal was sent to one process or to its group. A witness in the group
gets only the second kind.
"""

import contextlib
import os
import socket
import time
from collections.abc import Sequence
from typing import NoReturn

from ...observe.linux import process
from ...observe.linux.signal_queue import LARGEST_READ, Received, SignalQueue, records_in

_ANSWER_SECONDS = 5.0
_REMEMBERED_SECONDS = 1.0
_MARK = b"."
"""Each message starts with this, as an empty one could not be told from the end."""


class Witness:
    def __init__(self, signals: SignalQueue, command: Sequence[str]) -> None:
        self._socket, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.pid = os.fork()
        if not self.pid:
            self._socket.close()
            _answer(theirs, signals, command)
        theirs.close()
        self._socket.settimeout(_ANSWER_SECONDS)
        self.group = os.getpgrp()
        self._seen: list[tuple[float, Received]] = []

    def join(self, group: int) -> None:
        """Move to another group, and forget the old one's signals. Another session is closed."""
        with contextlib.suppress(OSError):
            os.setpgid(self.pid, group)
            self.group = group
        self.collect()
        self._seen.clear()

    def collect(self) -> list[Received]:
        """The signals that have come since the last call."""
        new: list[Received] = []
        if not process.stat_of(self.pid).is_stopped:
            with contextlib.suppress(OSError):
                self._socket.send(_MARK, socket.MSG_NOSIGNAL)
                new = records_in(self._socket.recv(len(_MARK) + LARGEST_READ)[len(_MARK) :])
        now = time.monotonic()
        self._seen = [entry for entry in self._seen if now - entry[0] < _REMEMBERED_SECONDS]
        self._seen += [(now, received) for received in new]
        return new

    def has_seen(self, received: Received) -> bool:
        return any(seen == received for _, seen in self._seen)

    def take(self, signals: Sequence[Received]) -> list[bool]:
        """Whether the witness got each of `signals` too. What matches is then forgotten."""
        answers = []
        for received in signals:
            answers.append(self.has_seen(received))
            if received.queues and answers[-1]:
                self._seen.remove(next(entry for entry in self._seen if entry[1] == received))
        # Two signals that do not queue may have reached the witness as one.
        self._seen = [(t, seen) for t, seen in self._seen if seen.queues or seen not in signals]
        return answers

    def dismiss(self) -> None:
        self._socket.shutdown(socket.SHUT_RDWR)


def _answer(connection: socket.socket, signals: SignalQueue, command: Sequence[str]) -> NoReturn:
    try:
        # `pkill` must match the witness when it matches the job, and not when it matches us alone.
        process.rename_self("witness", " ".join(["witness of", *command]))
        while connection.recv(len(_MARK)):
            connection.send(_MARK + signals.read())
    finally:
        os._exit(0)
