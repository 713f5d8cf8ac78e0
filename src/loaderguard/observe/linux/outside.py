"""Whether something outside a process tree, or a timer of the kernel's, could end its waits."""

import contextlib
import os
import re
import select
import signal
import stat

from ...linux import descriptors, read
from ..snapshot import Snapshot
from . import sockets
from .process import is_on_a_file_system
from .procfs import POLLS, catches

_SELF_CONTAINED = re.compile(
    r"anon_inode:\[(eventfd|eventpoll|pidfd)\]|/dev/(null|zero|u?random|shm/.*)"
)
_OPENING = ("open", "openat", "connect")

_Descriptor = tuple[int, int]
"""A process and a number."""


def may_be_woken(now: Snapshot, at_known_locks: int) -> bool:
    """If not, and no wait has a timeout, the tree is deadlocked."""
    return _may_be_woken(now, _files_of(now), at_known_locks)


def has_a_way_in(now: Snapshot, at_known_locks: int) -> bool:
    """Like `may_be_woken`, but every open device counts too, since a wrong yes costs only time."""
    files = _files_of(now)
    return any(map(_is_a_device, files.values())) or _may_be_woken(now, files, at_known_locks)


def waits_for_another_program(now: Snapshot) -> bool:
    """Whether some thread is in such a wait at this moment, with or without a timeout."""
    files = _files_of(now)
    outside = _leading_outside(now, files)
    return any(
        (thread.pid, thread.descriptor) in outside
        or (thread.call in POLLS and any(pid == thread.pid for pid, _ in outside))
        or thread.call in _OPENING
        for thread in now.threads.values()
    ) or any(is_on_a_file_system(files[fd]) for fd in _awaited(now, files))


def has_a_timer(pid: int) -> bool:
    return bool(catches(pid, signal.SIGALRM) or read(f"/proc/{pid}/timers"))


def _files_of(now: Snapshot) -> dict[_Descriptor, str]:
    return {(pid, n): file for pid in now.resident for n, file in descriptors(pid).items()}


def _awaited(now: Snapshot, files: dict[_Descriptor, str]) -> dict[_Descriptor, str | None]:
    """The descriptors that threads wait to read or write, each with its system call."""
    return {
        (thread.pid, thread.descriptor): thread.call
        for thread in now.threads.values()
        if thread.descriptor is not None and (thread.pid, thread.descriptor) in files
    }


def _may_be_woken(now: Snapshot, files: dict[_Descriptor, str], at_known_locks: int) -> bool:
    awaited = _awaited(now, files)
    # A poll does not show which descriptors it waits for, so it may be any of its process's.
    pollers = {thread.pid for thread in now.threads.values() if thread.call in POLLS}
    polled = [fd for fd in files if fd[0] in pollers]
    return (
        sum(thread.call == "flock" for thread in now.threads.values()) > at_known_locks
        or "anon_inode:[timerfd]" in files.values()
        or any(map(has_a_timer, now.resident))
        or any(is_on_a_file_system(files[fd]) for fd in awaited)
        or any(_is_a_device(files[fd]) for fd in [*awaited, *polled])
        or any(files[fd].endswith("[pidfd]") and _is_of_a_stranger(fd, now) for fd in polled)
        or bool(_leading_outside(now, files))
        or any(
            files[fd].startswith("socket:") and sockets.may_time_out(*fd, call or "")
            for fd, call in awaited.items()
        )
    )


def _leading_outside(now: Snapshot, files: dict[_Descriptor, str]) -> set[_Descriptor]:
    inodes = {fd: int(file[8:-1]) for fd, file in files.items() if file.startswith("socket:[")}
    leading = sockets.leading_outside(set(inodes.values()), min(inodes, default=(0, 0))[0])
    found = {fd for fd, inode in inodes.items() if inode in leading}
    found.update(fd for fd, file in files.items() if _takes_any_writer(file))
    writes = {fd: _is_for_writing(fd) for fd, file in files.items() if file.startswith("pipe:")}
    ends = {(files[fd], is_writer) for fd, is_writer in writes.items()}
    awaited = {(thread.pid, thread.descriptor) for thread in now.threads.values()}
    # A pipe that only takes our output matters only to a thread that has filled it.
    return found | {
        fd
        for fd, is_writer in writes.items()
        if (fd in awaited or not is_writer)
        and (files[fd], not is_writer) not in ends
        and _other_end_is_open(fd, is_writer)
    }


def _is_a_device(file: str) -> bool:
    return file.startswith(("anon_inode:", "/dev/")) and not _SELF_CONTAINED.fullmatch(file)


def _is_of_a_stranger(pidfd: _Descriptor, now: Snapshot) -> bool:
    pids = re.findall(r"^Pid:\s*(\d+)", read("/proc/{}/fdinfo/{}".format(*pidfd)), re.MULTILINE)
    return any(int(pid) not in now.resident for pid in pids)


def _takes_any_writer(file: str) -> bool:
    """Any program can open a FIFO by its name, or touch a file that inotify watches."""
    with contextlib.suppress(OSError):
        return "inotify" in file or (file.startswith("/") and stat.S_ISFIFO(os.stat(file).st_mode))
    return False


def _is_for_writing(fd: _Descriptor) -> bool:
    """The permissions of a descriptor's link show how it was opened."""
    with contextlib.suppress(OSError):
        return bool(os.lstat("/proc/{}/fd/{}".format(*fd)).st_mode & stat.S_IWUSR)
    return False


def _other_end_is_open(fd: _Descriptor, is_writer: bool) -> bool:
    """A second opening of the same end can be polled for a hang-up, and takes no data."""
    mode = (os.O_WRONLY if is_writer else os.O_RDONLY) | os.O_NONBLOCK
    try:
        own = os.open("/proc/{}/fd/{}".format(*fd), mode)
    except OSError:
        return False
    try:
        poll = select.poll()
        poll.register(own, 0)
        return not poll.poll(0)
    finally:
        os.close(own)
