"""Whether a process outside a tree shares a lock or a pipe on which the tree waits.

`outside` assumes that a tree made its own locks and pipes, as a scenario does. A user's job may
have opened another job's semaphore, or have handed one to a process that it then detached.
"""

import contextlib
import os
import re
from collections.abc import Collection

from ...linux import SHARED_MEMORY, descriptors, listed, read
from ..snapshot import Snapshot

_SHARED_MAPPING = re.compile(r"^(\w+)-(\w+) ...s \S+ (\S+ (\d+)) *(.*)", re.MULTILINE)
_PRIVATE_SEMAPHORES = ("sem.mp-", "sem.loky-")
"""multiprocessing and loky give a lock such a name only to find it in their own children."""


def shares_a_wait(now: Snapshot, observers: Collection[int]) -> bool:
    """`observers` are our own processes, which hold some of the tree's pipes and never use them."""
    files, named = set(), _named_shared_memory()
    for tid, thread in now.threads.items():
        if thread.call == "futex" and not thread.in_private_wait:
            for file, inode, path in _mappings_of_its_futex(thread.pid, tid):
                is_in_memory = path.startswith(SHARED_MEMORY) or path.endswith("(deleted)")
                if inode in named or path.startswith("/SYSV") or not is_in_memory:
                    return True
                files.add(file)
    pipes = {
        name
        for thread in now.threads.values()
        if thread.descriptor is not None
        and (name := descriptors(thread.pid).get(thread.descriptor, "")).startswith("pipe:")
    }
    others = {int(name) for name in listed("/proc") if name.isdigit()} - {*now.resident, *observers}
    return any(
        (files and not files.isdisjoint(row[2] for row in _shared_mappings(pid)))
        or (pipes and not pipes.isdisjoint(descriptors(pid).values()))
        for pid in others
    )


def _shared_mappings(pid: int) -> list[tuple[str, str, str, str, str]]:
    return _SHARED_MAPPING.findall(read(f"/proc/{pid}/maps"))


def _mappings_of_its_futex(pid: int, tid: int) -> list[tuple[str, int, str]]:
    """The file, inode and path of the shared mapping, if any, that holds the awaited word."""
    addresses = read(f"/proc/{pid}/task/{tid}/syscall").split()[1:2]
    return [
        (file, int(inode), path)
        for start, end, file, inode, path in _shared_mappings(pid)
        if addresses and int(start, 16) <= int(addresses[0], 16) < int(end, 16)
    ]


def _named_shared_memory() -> set[int]:
    """The inodes that any program can open. A semaphore's maker maps it under a deleted name."""
    with contextlib.suppress(OSError), os.scandir(SHARED_MEMORY) as entries:
        return {
            entry.inode() for entry in entries if not entry.name.startswith(_PRIVATE_SEMAPHORES)
        }
    return set()
