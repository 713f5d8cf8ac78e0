"""Slots: blocks of shared memory that have no name and cost no descriptor.

A slot is a memfd, so the size of /dev/shm does not limit it. The kernel frees it when the last
mapping goes, however the processes die.
"""

import contextlib
import ctypes
import mmap
import os
from typing import Any, Self

import numpy as np

from . import libc
from .interrupts import Finalizer


class _Mapping:
    """Mapped memory, which is unmapped when this object is dropped."""

    def __init__(self, descriptor: int, size: int, flags: int) -> None:
        protection = mmap.PROT_READ | mmap.PROT_WRITE
        self.address: int = libc.mmap(None, size, protection, flags, descriptor, 0)
        if self.address == libc.MAP_FAILED:
            raise OSError(ctypes.get_errno(), "cannot map shared memory")
        self._owned_size = ctypes.c_size_t(size)
        self._unmap = Finalizer(libc.munmap, self.address, self._owned_size)

    def move_over(self, address: int) -> None:
        """Replace the mapping at `address`, whose owner will unmap this one in its place."""
        size, self._owned_size.value = self._owned_size.value, 0
        libc.move_mapping(self.address, size, address)


class Slot:
    def __init__(self, descriptor: int, flags: int = 0) -> None:
        self.size = os.fstat(descriptor).st_size
        self._mapping = _Mapping(descriptor, self.size, mmap.MAP_SHARED | flags)
        self.address = self._mapping.address

    @classmethod
    def create(cls, size: int) -> tuple[Self, int]:
        """A slot, and a descriptor for the other process that the caller must close."""
        descriptor = libc.memfd_create("loader-batch")
        try:
            # The memory is reserved now, so that a shortage raises here and is no SIGBUS later.
            os.posix_fallocate(descriptor, 0, size)
            return cls(descriptor, mmap.MAP_POPULATE), descriptor
        except BaseException:
            os.close(descriptor)
            raise


class ReceivedSlot(Slot):
    """The consumer's mapping of a slot, which can become copy-on-write as ordinary memory is."""

    def __init__(self, descriptor: int) -> None:
        super().__init__(descriptor)
        # The private mapping is made now, while there is a descriptor. Untouched, it costs nothing.
        self._spare = [_Mapping(descriptor, self.size, mmap.MAP_PRIVATE)]

    @property
    def is_private(self) -> bool:
        return not self._spare

    def make_private(self) -> None:
        """Keep the address and the content. The worker must never write to the slot again."""
        with contextlib.suppress(IndexError):  # It is private already.
            self._spare.pop().move_over(self.address)


class View:
    """Part of a slot. Every array made from it keeps it, and so the slot, alive."""

    def __init__(self, slot: Slot, size: int) -> None:
        self.slot = slot
        self.__array_interface__ = {
            "version": 3,
            "shape": (size,),
            "typestr": "|u1",
            "data": (slot.address, False),
        }

    def as_bytes(self) -> Any:
        return np.asarray(self)
