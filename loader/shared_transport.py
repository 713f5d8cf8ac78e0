"""Between processes: large arrays travel in reused slots, the rest as a pickle.

The worker makes slots and hands each to the consumer once. A slot is the consumer's from the batch
that names it until the last array on it is dropped, so a kept batch is never overwritten.
Without shared memory, everything travels in the pickle.
"""

import contextlib
import itertools
import math
import os
import pickle
import socket
import struct
from collections import deque
from typing import Any

import numpy as np

from .collate import LARGE
from .errors import WorkerError
from .slots import Slot, View
from .transport import Transport

_NUMBER = struct.Struct("!Q")
_MOST_LOANS = 4096
"""Beyond this many kept arrays the consumer copies: a process may have only so many mappings."""


class Sender(Transport):
    """The worker's side."""

    def __init__(self, handover: socket.socket) -> None:
        self._handover = handover
        self._slots: dict[int, Slot] = {}
        self._numbers = itertools.count()
        self._free: list[int] = []
        self._allocated: dict[int, int] = {}
        """By address, the slots that hold arrays of the batch being made."""
        self._dropped: list[int] = []
        self._most_per_batch = 0

    def allocate(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        size = math.prod(shape) * dtype.itemsize
        if size < LARGE or (number := self._claim(size)) is None:
            return np.empty(shape, dtype)
        self._allocated[self._slots[number].address] = number
        return View(self._slots[number], size).as_bytes().view(dtype).reshape(shape)

    def pack(self, batch: Any) -> Any:
        placed: list[tuple[int, int]] = []
        try:
            data = pickle.dumps(
                batch, 5, buffer_callback=lambda each: not self._place(each.raw(), placed)
            )
        except Exception as error:
            self._free += (number for number, _ in placed)
            raise WorkerError(f"a batch cannot be pickled to leave its worker: {error}") from error
        finally:
            self._free_unsent()
        # In a slot, a long pickle does not keep the worker waiting on its socket.
        is_placed = self._place(memoryview(data), placed)
        self._most_per_batch = max(self._most_per_batch, len(placed))
        dropped, self._dropped = self._dropped, []
        return None if is_placed else data, placed, dropped

    def take_back(self, returned: Any) -> None:
        self._free_unsent()  # if the last batch failed half way
        for number, reusable in returned:
            if reusable and len(self._free) < 4 * self._most_per_batch + 4:
                self._free.append(number)
            else:
                self._drop(number)

    def _free_unsent(self) -> None:
        while self._allocated:
            self._free.append(self._allocated.popitem()[1])

    def _place(self, buffer: memoryview, placed: list[tuple[int, int]]) -> bool:
        if buffer.nbytes < LARGE:
            return False
        content = np.frombuffer(buffer, np.uint8)
        number = self._allocated.pop(content.ctypes.data, None)
        if number is None:
            if (number := self._claim(content.size)) is None:
                return False
            View(self._slots[number], content.size).as_bytes()[:] = content
        placed.append((number, content.size))
        return True

    def _claim(self, size: int) -> int | None:
        # The latest to come back is the likeliest to be in cache.
        for number in reversed(self._free):
            if size <= self._slots[number].size <= 4 * size:
                self._free.remove(number)
                return number
        if len(self._free) > 2 * self._most_per_batch:
            self._drop(self._free.pop(0))
        return self._create(size)

    def _create(self, size: int) -> int | None:
        number = next(self._numbers)
        try:
            slot, descriptor = Slot.create(size)
            try:
                self._handover.setblocking(False)
                socket.send_fds(self._handover, [_NUMBER.pack(number)], [descriptor])
            finally:
                os.close(descriptor)
        except OSError:
            return None
        self._slots[number] = slot
        return number

    def _drop(self, number: int) -> None:
        del self._slots[number]
        self._dropped.append(number)


class _Loan(View):
    """A slot in the user's hands. It goes back when the last array on it is dropped."""

    outstanding = 0
    forks = 0

    def __init__(
        self, slot: Slot, size: int, number: int, returns: deque[tuple[int, bool]]
    ) -> None:
        super().__init__(slot, size)
        self._number = number
        self._returns = returns
        self._forks = _Loan.forks
        _Loan.outstanding += 1

    def __del__(self) -> None:
        type(self).outstanding -= 1
        # A child that was forked meanwhile has these arrays too, and may still be using them.
        self._returns.append((self._number, self._forks == type(self).forks))

    @classmethod
    def count_fork(cls) -> None:
        cls.forks += 1


os.register_at_fork(before=_Loan.count_fork)


class Receiver(Transport):
    """The consumer's side."""

    def __init__(self, handover: socket.socket) -> None:
        self._handover = handover
        handover.setblocking(False)
        self._slots: dict[int, Slot | None] = {}
        self._returns: deque[tuple[int, bool]] = deque()

    def unpack(self, parcel: Any) -> Any:
        data, placed, dropped = parcel
        if not placed and not dropped:
            return pickle.loads(data)
        loans = self._borrow(placed, dropped)
        if len(loans) < len(placed):
            raise WorkerError("cannot map a batch: this process is out of descriptors or memory")
        buffers = [loan.as_bytes() for loan in loans]
        data = buffers.pop() if data is None else data
        if _Loan.outstanding > _MOST_LOANS:
            buffers = [buffer.copy() for buffer in buffers]
        return pickle.loads(data, buffers=buffers)

    def discard(self, parcel: Any) -> None:
        self._borrow(*parcel[1:])

    def returns(self) -> Any:
        return [self._returns.popleft() for _ in range(len(self._returns))]

    def _borrow(self, placed: list[tuple[int, int]], dropped: list[int]) -> list[_Loan]:
        for number in (*dropped, *(number for number, _ in placed)):
            while number not in self._slots:
                self._receive_slot()
        for number in dropped:
            del self._slots[number]
        loans = []
        for number, size in placed:
            if (slot := self._slots[number]) is None:
                self._returns.append((number, False))
            else:
                loans.append(_Loan(slot, size, number, self._returns))
        return loans

    def _receive_slot(self) -> None:
        """It was sent before any batch that names it, so this never waits."""
        message, descriptors, _, _ = socket.recv_fds(self._handover, _NUMBER.size, 1)
        (number,) = _NUMBER.unpack(message)
        self._slots[number] = None
        for descriptor in descriptors:
            with contextlib.suppress(OSError):
                self._slots[number] = Slot(descriptor)
            os.close(descriptor)

    def close(self) -> None:
        """Slots that kept batches are using stay, each for as long as its batch."""
        self._handover.close()
        self._slots.clear()
