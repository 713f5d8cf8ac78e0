"""What the kernel says about each thread of a process tree."""

import os
import platform
import re
import signal
import stat
import time
from collections.abc import Iterable

from ...subject.linux import descendants, listed, open_files, read
from ..snapshot import Snapshot, Thread
from . import sockets

_TICK = 1 / os.sysconf("SC_CLK_TCK")
_PAGE = os.sysconf("SC_PAGE_SIZE")
_LONG_POLL_MS = 1000
_SELF_CONTAINED = re.compile(
    r"anon_inode:\[(eventfd|eventpoll|pidfd)\]|/dev/(null|zero|u?random|shm/.*)"
)

# For each blocking system call, which argument is its timeout and the value that means "none".
_NEVER = None
_NULL_AT = {n: (n, 0) for n in (2, 3, 4)}
_MINUS_ONE_AT = {n: (n, 0xFFFFFFFF) for n in (2, 3)}
_TIMEOUTS = {
    "read": _NEVER, "write": _NEVER, "readv": _NEVER, "writev": _NEVER,
    "sendto": _NEVER, "recvfrom": _NEVER, "sendmsg": _NEVER, "recvmsg": _NEVER,
    "accept": _NEVER, "accept4": _NEVER, "wait4": _NEVER, "waitid": _NEVER,
    "flock": _NEVER, "pause": _NEVER,
    "futex": _NULL_AT[3], "select": _NULL_AT[4], "pselect6": _NULL_AT[4], "ppoll": _NULL_AT[2],
    "poll": _MINUS_ONE_AT[2], "epoll_wait": _MINUS_ONE_AT[3], "epoll_pwait": _MINUS_ONE_AT[3],
}  # fmt: skip
_CALLS = {
    "x86_64": {
        0: "read", 1: "write", 7: "poll", 19: "readv", 20: "writev", 23: "select", 34: "pause",
        43: "accept", 44: "sendto", 45: "recvfrom", 46: "sendmsg", 47: "recvmsg", 61: "wait4",
        73: "flock", 202: "futex", 232: "epoll_wait", 247: "waitid", 270: "pselect6",
        271: "ppoll", 281: "epoll_pwait", 288: "accept4",
    },
    "aarch64": {
        22: "epoll_pwait", 32: "flock", 63: "read", 64: "write", 65: "readv", 66: "writev",
        72: "pselect6", 73: "ppoll", 95: "waitid", 98: "futex", 202: "accept", 206: "sendto",
        207: "recvfrom", 211: "sendmsg", 212: "recvmsg", 242: "accept4", 260: "wait4",
    },
}.get(platform.machine(), {})  # fmt: skip


def snapshot(root: int) -> Snapshot:
    threads, resident = {}, {}
    pids = descendants(root)
    for pid in pids:
        for tid in listed(f"/proc/{pid}/task"):
            folder = f"/proc/{pid}/task/{tid}"
            fields = read(f"{folder}/stat").rpartition(")")[2].split()
            if not fields or fields[0] in "ZX":
                continue
            resident[pid] = int(fields[21]) * _PAGE
            cpu, starved, runs = map(int, read(f"{folder}/schedstat").split() or (0, 0, 0))
            seconds = cpu / 1e9 if runs else (int(fields[11]) + int(fields[12])) * _TICK
            wait = _wait_in(read(f"{folder}/syscall") if runs and fields[0] == "S" else "")
            threads[int(tid)] = Thread(pid, fields[0], seconds, starved / 1e9, runs, *wait)
    return Snapshot(time.monotonic(), threads, resident, len(pids) - len(resident))


def largest_resident(root: int) -> int:
    sizes = (read(f"/proc/{pid}/statm").split()[1:2] for pid in descendants(root))
    return max((int(size[0]) * _PAGE for size in sizes if size), default=0)


def caveat(pid: int) -> str | None:
    """What cannot be seen of a living process."""
    if not read(f"/proc/{pid}/schedstat").strip("0 \n"):
        return "/proc shows no scheduler times here, so hangs are judged by deadlines alone"
    if not _CALLS or not read(f"/proc/{pid}/syscall"):
        return "the wait states in /proc cannot be read, so hangs are judged by deadlines alone"
    return None


def _wait_in(syscall: str) -> tuple[str | None, bool]:
    """A thread's `untimed_call` and `in_long_poll`."""
    number, *arguments = syscall.split() or ["unreadable"]
    call = _CALLS.get(int(number)) if number.isdigit() else None
    if call is None or (timeout := _TIMEOUTS[call]) is None:
        return call, False
    position, none = timeout
    value = int(arguments[position], 16)
    if not none:  # The timeout is a pointer, and only a tracer may read what it points to.
        return None if value else call, False
    milliseconds = value & none
    return (call, False) if milliseconds == none else (None, milliseconds >= _LONG_POLL_MS)


def exists(pid: int) -> bool:
    return os.path.exists(f"/proc/{pid}")


def is_ready_to_run(pid: int, thread: int) -> bool:
    return read(f"/proc/{pid}/task/{thread}/stat").rpartition(") ")[2][:1] == "R"


def catches(pid: int, number: int) -> bool:
    match = re.search(r"^SigCgt:\s*(\w+)", read(f"/proc/{pid}/status"), re.MULTILINE)
    return bool(match and int(match[1], 16) >> (number - 1) & 1)


def may_be_woken_from_outside(now: Snapshot, at_known_locks: int) -> bool:
    """An alarm, a server or another program's file lock can end a wait that has no timeout."""
    if sum(thread.untimed_call == "flock" for thread in now.threads.values()) > at_known_locks:
        return True
    files = [file for pid in now.resident for file in open_files(pid)]
    if "anon_inode:[timerfd]" in files or any(catches(pid, signal.SIGALRM) for pid in now.resident):
        return True
    return sockets.lead_outside(_sockets_among(files), min(now.resident, default=0))


def has_a_way_in(now: Snapshot, at_known_locks: int) -> bool:
    """Whether anything that the tree has open could bring it news from outside.

    This errs the other way than `may_be_woken_from_outside`, for callers to whom a wrong yes
    costs only time. It counts every device and FIFO, and a connection that is not yet accepted.
    """
    files = {file for pid in now.resident for file in open_files(pid)}
    return (
        any(map(_is_special, files))
        or any(map(sockets.awaits_accept, _sockets_among(files)))
        or may_be_woken_from_outside(now, at_known_locks)
    )


def _sockets_among(files: Iterable[str]) -> set[int]:
    return {int(file[8:-1]) for file in files if file.startswith("socket:[")}


def _is_special(file: str) -> bool:
    if file.startswith(("anon_inode:", "/dev/")) and not _SELF_CONTAINED.fullmatch(file):
        return True
    try:
        return file.startswith("/") and stat.S_ISFIFO(os.stat(file).st_mode)
    except OSError:
        return False
