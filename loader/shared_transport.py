"""Between processes: large arrays travel in reused slots, the rest as a pickle.

The worker creates slots and sends each one's descriptor to the consumer once. The consumer holds a
slot until its last array there is dropped, so a kept batch is never overwritten.
Without shared memory, everything travels in the pickle.
"""

import contextlib
import itertools
import math
import os
import socket
import struct
import weakref
from collections import deque
from typing import Any, ClassVar

import numpy as np

from . import interrupts, pickling
from .collate import LARGE
from .errors import WorkerError
from .slots import ReceivedSlot, Slot, View
from .transport import Transport

_NUMBER = struct.Struct("!Q")
_MAX_HELD = 4096
"""Beyond this many kept arrays the consumer copies, because a process's mappings are limited."""


class Sender(Transport):
    """The worker's side."""

    def __init__(self, fd_socket: socket.socket, *, keeps_sharing: bool = False) -> None:
        self._fd_socket = fd_socket
        self._keeps_sharing = keeps_sharing
        self._slots: dict[int, Slot] = {}
        self._numbers = itertools.count()
        self._free: list[int] = []
        self._allocated: dict[int, int] = {}
        """The numbers of the slots that the current batch is using, by address."""
        self._views: dict[int, weakref.ref[View]] = {}
        """For each slot, the last array that `allocate` put there. A collate_fn may keep it."""
        self._dropped: list[int] = []
        self._max_per_batch = 0

    def allocate(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        size = math.prod(shape) * dtype.itemsize
        if size < LARGE:
            return np.empty(shape, dtype)
        for address, earlier in list(self._allocated.items()):
            if not self._is_referenced(earlier):  # It was only an intermediate result.
                self._free.append(self._allocated.pop(address))
        if (number := self._claim(size)) is None:
            return np.empty(shape, dtype)
        view = View(self._slots[number], size)
        self._views[number] = weakref.ref(view)
        self._allocated[view.slot.address] = number
        return view.as_bytes().view(dtype).reshape(shape)

    def _is_referenced(self, number: int) -> bool:
        return number in self._views and self._views[number]() is not None

    def pack(self, batch: Any) -> Any:
        try:
            form, leaves, blocks = pickling.dumps(batch, keeps_sharing=self._keeps_sharing)
        except Exception as error:
            self._free_unsent()
            raise WorkerError(f"a batch cannot be pickled to leave its worker: {error}") from error
        # A long pickle goes in a slot too, so that the worker does not block on its socket.
        placed: list[tuple[int, int]] = []
        unplaced = [None if self._place(block, placed) else bytearray(block) for block in blocks]
        self._free_unsent()
        self._max_per_batch = max(self._max_per_batch, len(placed))
        dropped, self._dropped = self._dropped, []
        return form, leaves, unplaced, placed, dropped

    def reclaim(self, released: Any) -> None:
        self._free_unsent()  # The last batch may have failed half way.
        for number, reusable in released:
            if reusable and len(self._free) < 4 * self._max_per_batch + 4:
                self._free.append(number)
            else:
                self._drop(number)

    def _free_unsent(self) -> None:
        while self._allocated:
            self._free.append(self._allocated.popitem()[1])

    def _place(self, block: Any, placed: list[tuple[int, int]]) -> bool:
        if len(block) < LARGE:
            return False
        content = np.frombuffer(block, np.uint8)
        number = self._allocated.pop(content.ctypes.data, None)
        if number is None:
            if (number := self._claim(content.size)) is None:
                return False
            View(self._slots[number], content.size).as_bytes()[:] = content
        placed.append((number, content.size))
        return True

    def _claim(self, size: int) -> int | None:
        # The most recently released slot is the likeliest to be in cache.
        for number in reversed(self._free):
            if size <= self._slots[number].size <= 4 * size and not self._is_referenced(number):
                self._free.remove(number)
                return number
        if len(self._free) > 2 * self._max_per_batch:
            self._drop(self._free.pop(0))
        return self._create(size)

    def _create(self, size: int) -> int | None:
        number = next(self._numbers)
        try:
            slot, descriptor = Slot.create(size)
            try:
                self._fd_socket.setblocking(False)
                socket.send_fds(self._fd_socket, [_NUMBER.pack(number)], [descriptor])
            finally:
                os.close(descriptor)
        except OSError:
            return None
        self._slots[number] = slot
        return number

    def _drop(self, number: int) -> None:
        del self._slots[number]
        self._views.pop(number, None)
        self._dropped.append(number)


class _HeldSlot(View):
    """A slot that the user's arrays refer to. It is released when the last of them is dropped."""

    slot: ReceivedSlot
    outstanding: ClassVar[dict[int, ReceivedSlot]] = {}

    def __init__(self, slot: ReceivedSlot, size: int, number: int, released: deque[int]) -> None:
        super().__init__(slot, size)
        self._forget = interrupts.Finalizer(self.outstanding.pop, id(self), None)
        self._release = interrupts.Finalizer(released.append, number)
        self.outstanding[id(self)] = slot


def _make_kept_batches_private() -> None:
    """After a fork, neither process may see the other's writes to a batch that both now have."""
    for slot in _HeldSlot.outstanding.copy().values():
        slot.make_private()


# The hook runs again afterwards, because another thread may have taken a batch in between.
os.register_at_fork(
    before=_make_kept_batches_private,
    after_in_parent=_make_kept_batches_private,
    after_in_child=_make_kept_batches_private,
)


class Receiver(Transport):
    """The consumer's side."""

    def __init__(self, fd_socket: socket.socket) -> None:
        self._fd_socket = fd_socket
        fd_socket.setblocking(False)
        self._slots: dict[int, ReceivedSlot | None] = {}
        self._released: deque[int] = deque()

    def unpack(self, packed: Any) -> Any:
        form, leaves, blocks, placed, dropped = packed
        if placed or dropped:
            held = self._hold(placed, dropped)
            if len(held) < len(placed):
                raise WorkerError(
                    "cannot map a batch: this process is out of descriptors or memory"
                )
            mapped = (slot.as_bytes() for slot in held)
            if len(_HeldSlot.outstanding) > _MAX_HELD:
                mapped = (block.copy() for block in mapped)
            blocks = [next(mapped) if block is None else block for block in blocks]
        return pickling.loads(form, leaves, blocks)

    def discard(self, packed: Any) -> None:
        self._hold(*packed[3:])

    def released(self) -> Any:
        numbers = [self._released.popleft() for _ in range(len(self._released))]
        return [(number, self._is_reusable(number)) for number in numbers]

    def _is_reusable(self, number: int) -> bool:
        slot = self._slots.get(number)
        return slot is not None and not slot.is_private

    def _hold(self, placed: list[tuple[int, int]], dropped: list[int]) -> list[_HeldSlot]:
        for number in (*dropped, *(number for number, _ in placed)):
            while number not in self._slots:
                with interrupts.deferred():
                    self._receive_slot()
        for number in dropped:
            del self._slots[number]
        held = []
        for number, size in placed:
            if (slot := self._slots[number]) is None:
                self._released.append(number)
            else:
                held.append(_HeldSlot(slot, size, number, self._released))
        return held

    def _receive_slot(self) -> None:
        """A slot is sent before any batch that uses it, so this never blocks."""
        message, descriptors, _, _ = socket.recv_fds(self._fd_socket, _NUMBER.size, 1)
        (number,) = _NUMBER.unpack(message)
        self._slots[number] = None
        for descriptor in descriptors:
            with contextlib.suppress(OSError):
                self._slots[number] = ReceivedSlot(descriptor)
            os.close(descriptor)

    def close(self) -> None:
        """Unmap the free slots. A slot that a kept batch uses stays until that batch is dropped."""
        self._fd_socket.close()
        self._slots.clear()
