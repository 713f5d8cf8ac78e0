"""Signals as records that are read from a descriptor, each with its sender (signalfd)."""

import contextlib
import ctypes
import os
import signal
import struct
from typing import NamedTuple

CATCHABLE = frozenset(signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP})
_RECORD = struct.Struct("=I4xiI112x")
_SIGSET_BYTES = 128
_MOST_RECORDS = 256
LARGEST_READ = _RECORD.size * _MOST_RECORDS


class Received(NamedTuple):
    number: int
    code: int
    sender: int

    @property
    def is_from_the_kernel(self) -> bool:
        """True for a terminal's keys, a child's end and a resource limit, and not for `kill`."""
        return self.code > 0

    @property
    def queues(self) -> bool:
        """Real-time signals queue. Any other merges with one of its number that is pending."""
        return self.number >= signal.SIGRTMIN


class SignalQueue:
    """Blocks every signal. Make the queue before any thread, so that they inherit the mask.

    A forked child can use its parent's queue, and then reads its own signals.
    """

    def __init__(self) -> None:
        self.old_mask = signal.pthread_sigmask(signal.SIG_BLOCK, CATCHABLE)
        libc, mask = ctypes.CDLL(None, use_errno=True), ctypes.create_string_buffer(_SIGSET_BYTES)
        libc.sigfillset(mask)
        self._descriptor: int = libc.signalfd(-1, mask, os.O_NONBLOCK | os.O_CLOEXEC)
        if self._descriptor < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), "signalfd")

    def fileno(self) -> int:
        return self._descriptor

    def read(self) -> bytes:
        """The pending signals, for `records_in`."""
        with contextlib.suppress(BlockingIOError):
            return os.read(self._descriptor, LARGEST_READ)
        return b""


def records_in(data: bytes) -> list[Received]:
    return [Received(*fields) for fields in _RECORD.iter_unpack(data)]
