"""Length-prefixed pickles over a socket. On a non-blocking socket, a partial one never blocks."""

import pickle
import socket
import struct
from typing import Any

from .messages import Batch, Fetch

_FREQUENT = (Fetch, Batch)
"""Messages that travel as a number and their fields, because a class takes long to pickle."""
_LENGTH = struct.Struct("!Q")
_READ_SIZE = 1 << 16


class Wire:
    """Both methods raise EOFError once the other end has gone."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self.unsent = bytearray()
        self._unread = bytearray()

    def send(self, message: Any) -> None:
        """On a non-blocking socket, what does not fit stays in `unsent` for `flush`."""
        kind = type(message)
        form = (_FREQUENT.index(kind), tuple(message)) if kind in _FREQUENT else (None, message)
        data = pickle.dumps(form, 5)
        self.unsent += _LENGTH.pack(len(data)) + data
        self.flush()

    def flush(self) -> None:
        try:
            while self.unsent:
                del self.unsent[: self.socket.send(self.unsent, socket.MSG_NOSIGNAL)]
        except BlockingIOError:
            return
        except OSError:
            raise EOFError from None

    def receive(self, *, block: bool) -> list[Any]:
        """Return the complete messages that have arrived. With `block`, wait for at least one."""
        while True:
            try:
                data = self.socket.recv(_READ_SIZE, 0 if block else socket.MSG_DONTWAIT)
            except BlockingIOError:
                return []
            except OSError:
                raise EOFError from None
            if not data:
                raise EOFError
            self._unread += data
            if messages := self._whole_messages():
                return messages

    def _whole_messages(self) -> list[Any]:
        unread, messages = self._unread, []
        while len(unread) >= _LENGTH.size:
            end = _LENGTH.size + _LENGTH.unpack_from(unread)[0]
            if len(unread) < end:
                break
            kind, content = pickle.loads(unread[_LENGTH.size : end])
            messages.append(content if kind is None else tuple.__new__(_FREQUENT[kind], content))
            del unread[:end]
        return messages
