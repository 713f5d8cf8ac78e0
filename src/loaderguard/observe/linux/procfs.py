"""What the kernel says about each thread of a process tree."""

import os
import platform
import re
import time
from collections.abc import Sequence
from typing import NamedTuple

from ...linux import PAGE, descendants, listed, read
from ..snapshot import Snapshot, Thread

_TICK = 1 / os.sysconf("SC_CLK_TCK")
_LONG_POLL_MS = 1000
_FUTEX_PRIVATE = 128

POLLS = ("select", "pselect6", "poll", "ppoll", "epoll_wait", "epoll_pwait")
WAITS_FOR_A_CHILD = ("wait4", "waitid", "sigsuspend")
_TRANSFERS = (
    *("read", "readv", "recvfrom", "recvmsg", "accept", "accept4"),
    *("write", "writev", "sendto", "sendmsg"),
)
# For each blocking system call, which argument is its timeout and the value that means "none".
_NEVER = None
_NULL_AT = {n: (n, 0) for n in (2, 3, 4)}
_MINUS_ONE_AT = {n: (n, 0xFFFFFFFF) for n in (2, 3)}
_TIMEOUTS = {
    **dict.fromkeys((*_TRANSFERS, "wait4", "waitid", "flock", "pause"), _NEVER),
    "futex": _NULL_AT[3], "select": _NULL_AT[4], "pselect6": _NULL_AT[4], "ppoll": _NULL_AT[2],
    "poll": _MINUS_ONE_AT[2], "epoll_wait": _MINUS_ONE_AT[3], "epoll_pwait": _MINUS_ONE_AT[3],
}  # fmt: skip
_CALLS = {
    "x86_64": {
        0: "read", 1: "write", 7: "poll", 19: "readv", 20: "writev", 23: "select", 34: "pause",
        43: "accept", 44: "sendto", 45: "recvfrom", 46: "sendmsg", 47: "recvmsg", 61: "wait4",
        73: "flock", 202: "futex", 232: "epoll_wait", 247: "waitid", 270: "pselect6",
        271: "ppoll", 281: "epoll_pwait", 288: "accept4", 2: "open", 257: "openat", 42: "connect",
        35: "nanosleep", 230: "nanosleep", 130: "sigsuspend",
    },
    "aarch64": {
        22: "epoll_pwait", 32: "flock", 63: "read", 64: "write", 65: "readv", 66: "writev",
        72: "pselect6", 73: "ppoll", 95: "waitid", 98: "futex", 202: "accept", 206: "sendto",
        207: "recvfrom", 211: "sendmsg", 212: "recvmsg", 242: "accept4", 260: "wait4",
        56: "openat", 203: "connect", 101: "nanosleep", 115: "nanosleep", 133: "sigsuspend",
    },
}.get(platform.machine(), {})  # fmt: skip


def snapshot(root: int) -> Snapshot:
    return snapshot_of(descendants(root))


def snapshot_of(pids: Sequence[int]) -> Snapshot:
    threads, resident = {}, {}
    for pid in pids:
        for tid in listed(f"/proc/{pid}/task"):
            folder = f"/proc/{pid}/task/{tid}"
            fields = read(f"{folder}/stat").rpartition(")")[2].split()
            if not fields or fields[0] in "ZX":
                continue
            resident[pid] = int(fields[21]) * PAGE
            cpu, starved, runs = map(int, read(f"{folder}/schedstat").split() or (0, 0, 0))
            seconds = cpu / 1e9 if runs else (int(fields[11]) + int(fields[12])) * _TICK
            wait = _wait_in(read(f"{folder}/syscall") if runs and fields[0] == "S" else "")
            threads[int(tid)] = Thread(pid, fields[0], seconds, starved / 1e9, runs, *wait)
    return Snapshot(time.monotonic(), threads, resident, len(pids) - len(resident))


def largest_resident(root: int) -> int:
    sizes = (read(f"/proc/{pid}/statm").split()[1:2] for pid in descendants(root))
    return max((int(size[0]) * PAGE for size in sizes if size), default=0)


def caveat(pid: int) -> str | None:
    """What cannot be seen of a living process."""
    if not read(f"/proc/{pid}/schedstat").strip("0 \n"):
        return "/proc shows no scheduler times here, so hangs are judged by deadlines alone"
    if not _CALLS or not read(f"/proc/{pid}/syscall"):
        return "the wait states in /proc cannot be read, so hangs are judged by deadlines alone"
    return None


class _Wait(NamedTuple):
    """The last fields of a `Thread`."""

    untimed_call: str | None = None
    in_long_poll: bool = False
    call: str | None = None
    descriptor: int | None = None
    in_private_wait: bool = False


def _wait_in(syscall: str) -> _Wait:
    number, *arguments = syscall.split() or ["unreadable"]
    call = _CALLS.get(int(number)) if number.isdigit() else None
    if call is None or call not in _TIMEOUTS:
        return _Wait(call=call)
    if (timeout := _TIMEOUTS[call]) is None:
        return _Wait(call, False, call, int(arguments[0], 16) if call in _TRANSFERS else None)
    position, none = timeout
    value = int(arguments[position], 16)
    if not none:  # The timeout is a pointer, and only a tracer may read what it points to.
        is_private = call == "futex" and bool(int(arguments[1], 16) & _FUTEX_PRIVATE)
        # A prompt with line editing selects on standard input alone, which is descriptor 0.
        descriptor = 0 if "select" in call and int(arguments[0], 16) == 1 else None
        return _Wait(None if value else call, False, call, descriptor, is_private and not value)
    is_timed, is_long = value & none != none, value & none >= _LONG_POLL_MS
    return _Wait(None if is_timed else call, is_timed and is_long, call)


def exists(pid: int) -> bool:
    return os.path.exists(f"/proc/{pid}")


def is_ready_to_run(pid: int, thread: int) -> bool:
    return read(f"/proc/{pid}/task/{thread}/stat").rpartition(") ")[2][:1] == "R"


def catches(pid: int, number: int) -> bool | None:
    """None where the kernel does not say, as under gVisor."""
    caught = caught_signals(pid)
    return None if caught is None else number in caught


def caught_signals(pid: int) -> set[int] | None:
    return _signals(pid, "SigCgt")


def ignores(pid: int, number: int) -> bool:
    return number in (_signals(pid, "SigIgn") or ())


def _signals(pid: int, field: str) -> set[int] | None:
    if match := re.search(rf"^{field}:\s*(\w+)", read(f"/proc/{pid}/status"), re.MULTILINE):
        mask = int(match[1], 16)
        return {bit + 1 for bit in range(mask.bit_length()) if mask >> bit & 1}
    return None
