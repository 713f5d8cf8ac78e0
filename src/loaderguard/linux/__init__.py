"""All that the subject and its reaper ask of Linux. `observe/linux` builds on it."""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import os
import re
import signal
import sys
from typing import Iterable, Iterator

SHARED_MEMORY = "/dev/shm"
STACK_SIGNAL = getattr(signal, "SIGRTMIN", 0) + 5
ONE_STACK_SIGNAL = STACK_SIGNAL - 1
OWN_DESCRIPTORS = ("/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd")
LONGEST_SOCKET_PATH = 107
PAGE = os.sysconf("SC_PAGE_SIZE")

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_MAPPED_BY_ONE_PROCESS = 1 << 56
_KERNEL_LISTS_CHILDREN = os.path.exists(f"/proc/self/task/{os.getpid()}/children")


def become_subreaper() -> None:
    """From now on, this process adopts every descendant whose parent ends."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def die_with_parent() -> None:
    """The setting lasts through an exec, and a child does not inherit it."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)


def has_the_clock_library() -> bool:
    """Whether this process has `observe/linux/clock.c` preloaded."""
    return hasattr(ctypes.CDLL(None), "loaderguard_clock_attach")


def join_the_shared_clock() -> bool:
    """Map the file that the environment now names, and return whether that has worked."""
    return has_the_clock_library() and bool(ctypes.CDLL(None).loaderguard_clock_attach())


@contextlib.contextmanager
def short_path_to(folder: str) -> Iterator[str]:
    """A socket's path must be short, however long that of its folder is."""
    descriptor = os.open(folder, os.O_RDONLY)  # conda's builds of Python 3.7 have no O_PATH.
    try:
        yield f"/proc/self/fd/{descriptor}"
    finally:
        os.close(descriptor)


def skip_native_exit_handlers() -> None:
    """Handlers run in reverse order, and this one ends the process with its exit status."""
    libc = ctypes.CDLL(None)
    libc.fflush(None)
    libc.on_exit(libc._exit, None)


def return_free_memory() -> None:
    libc = ctypes.CDLL(None)
    if hasattr(libc, "malloc_trim"):
        libc.malloc_trim(0)


@contextlib.contextmanager
def sigio_on_input(descriptor: int) -> Iterator[None]:
    fcntl.fcntl(descriptor, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_ASYNC)
    try:
        yield
    finally:
        fcntl.fcntl(descriptor, fcntl.F_SETFL, 0)


def read(path: str) -> str:
    """The text of a file in /proc. It is empty if the process has ended meanwhile."""
    try:
        descriptor = os.open(path, os.O_RDONLY)  # `open` makes three times the system calls.
        try:
            return os.fsdecode(b"".join(iter(lambda: os.read(descriptor, 1 << 15), b"")))
        finally:
            os.close(descriptor)
    except OSError:
        return ""


def listed(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def threads(pid: int) -> list[str]:
    return listed(f"/proc/{pid}/task")


def children(pid: int) -> list[int]:
    if _KERNEL_LISTS_CHILDREN:
        lists = (read(f"/proc/{pid}/task/{tid}/children") for tid in threads(pid))
        return [int(child) for child in " ".join(lists).split()]
    stats = {name: read(f"/proc/{name}/stat") for name in listed("/proc") if name.isdigit()}
    return [
        int(name)
        for name, stat in stats.items()
        if stat.rpartition(")")[2].split()[1:2] == [str(pid)]
    ]


def descendants(pid: int) -> list[int]:
    found = children(pid)
    for parent in found:
        found.extend(child for child in children(parent) if child not in found)
    return found


def seconds_starved() -> float:
    """For how long this thread has waited for a core. It is 0 where the kernel does not say."""
    return sum(map(int, read("/proc/thread-self/schedstat").split()[1:2])) / 1e9


def own_memory() -> int:
    """This process's resident bytes, less those of files and shared memory."""
    resident, shared = map(int, read("/proc/self/statm").split()[1:3] or (0, 0))
    return (resident - shared) * PAGE


def own_descriptor_count() -> int:
    return len(listed("/proc/self/fd"))


def shared_mappings(pid: int) -> list[str]:
    """The mappings that can be written, and so carry a child's changes to its parent."""
    return re.findall(r"^\S+ .w.s .*", read(f"/proc/{pid}/maps"), re.MULTILINE)


def are_unshared(addresses: Iterable[int]) -> list[bool] | None:
    """Whether this process alone maps the page of each. None where the kernel does not say."""
    try:
        with open("/proc/self/pagemap", "rb", buffering=0) as pages:
            entries = [os.pread(pages.fileno(), 8, address // PAGE * 8) for address in addresses]
    except OSError:
        return None
    return [
        bool(int.from_bytes(entry, sys.byteorder) & _MAPPED_BY_ONE_PROCESS) for entry in entries
    ]


def command_line(pid: int) -> str:
    return read(f"/proc/{pid}/cmdline").replace("\0", " ").strip()


def descriptors(pid: int) -> dict[int, str]:
    """What each one has open."""
    files = {}
    for descriptor in listed(f"/proc/{pid}/fd"):
        with contextlib.suppress(OSError):
            files[int(descriptor)] = os.readlink(f"/proc/{pid}/fd/{descriptor}")
    return files


def shared_memory() -> set[str]:
    return set(listed(SHARED_MEMORY))


def shared_memory_in_use(pid: int) -> set[str]:
    """The names of the files that the process has open or mapped."""
    paths = [*descriptors(pid).values(), *re.findall(r"/dev/shm/\S+", read(f"/proc/{pid}/maps"))]
    return {os.path.basename(path) for path in paths if os.path.dirname(path) == SHARED_MEMORY}
