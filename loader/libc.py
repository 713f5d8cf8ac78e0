"""System calls that Python does not offer, or that some builds of it leave out.

conda-forge builds Python against old headers, so it lacks `os.memfd_create` and `os.pidfd_open`.
"""

import ctypes
import errno
import os
import sys
from collections.abc import Callable

_libc = ctypes.CDLL(None, use_errno=True)
_MFD_CLOEXEC = 1
_MREMAP_MAYMOVE_FIXED = 3
_SYS_PIDFD_OPEN = 434
"""The same on every architecture but Alpha and MIPS. Only glibc 2.36 and later wrap this call."""

# Python's own mmap keeps a duplicate of the descriptor for as long as the mapping lives.
mmap, munmap = _libc.mmap, _libc.munmap
mmap.restype = ctypes.c_void_p
mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
MAP_FAILED = ctypes.c_void_p(-1).value


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def move_mapping(source: int, size: int, target: int) -> None:
    """Replace the mapping at `target` in one step, so that no thread sees a gap."""
    sizes = [ctypes.c_size_t(size)] * 2
    mremap = _libc.mremap
    mremap.restype = ctypes.c_ssize_t
    _checked(
        mremap(ctypes.c_void_p(source), *sizes, _MREMAP_MAYMOVE_FIXED, ctypes.c_void_p(target))
    )


def memfd_create(name: str) -> int:
    if not hasattr(_libc, "memfd_create"):
        raise OSError(errno.ENOSYS, "this system has no memfd")
    return _checked(_libc.memfd_create(name.encode(), _MFD_CLOEXEC))


def pidfd_open(pid: int) -> int:
    if sys.platform != "linux":
        raise OSError(errno.ENOSYS, "this system has no pidfd")
    return _checked(_libc.syscall(*map(ctypes.c_long, (_SYS_PIDFD_OPEN, pid, 0))))


def save_signal_action(number: int) -> Callable[[], object]:
    """Return a function that restores the signal's native handler and its flags."""
    action = ctypes.create_string_buffer(256)  # This is larger than any `struct sigaction`.
    _checked(_libc.sigaction(number, None, action))
    return lambda: _libc.sigaction(number, action, None)
