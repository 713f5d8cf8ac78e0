"""Slots: blocks of shared memory that have no name and cost no descriptor.

A slot is a memfd, so the size of /dev/shm does not limit it. The kernel frees it when the last
mapping goes, however the processes die.
"""

import ctypes
import mmap
import os
from typing import Any, Self

import numpy as np

from . import libc


class Slot:
    address = 0
    _unmap = libc.munmap  # At exit, a batch may outlive this module's globals.

    def __init__(self, descriptor: int, flags: int = 0) -> None:
        self.size = os.fstat(descriptor).st_size
        access = mmap.PROT_READ | mmap.PROT_WRITE
        address = libc.mmap(None, self.size, access, mmap.MAP_SHARED | flags, descriptor, 0)
        if address == libc.MAP_FAILED:
            raise OSError(ctypes.get_errno(), "cannot map shared memory")
        self.address = address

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

    def __del__(self) -> None:
        if self.address:
            self._unmap(self.address, self.size)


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
