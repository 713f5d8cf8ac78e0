"""What the kernel says about one process of a job that we did not write."""

import contextlib
import ctypes
import os
import re
from typing import BinaryIO, NamedTuple

from ...linux import read

_FORKED_WITHOUT_EXEC = 0x40
_PR_SET_NAME = 15


class Stat(NamedTuple):
    """Every field is empty once the process has been reaped."""

    state: str = ""
    parent: int = 0
    group: int = 0
    session: int = 0
    terminal: int = 0
    foreground_group: int = 0
    flags: int = 0

    @property
    def is_stopped(self) -> bool:
        return self.state in ("T", "t")

    @property
    def is_alive(self) -> bool:
        return self.state not in ("", "Z", "X")

    @property
    def is_a_fork(self) -> bool:
        """Whether the process still runs in a copy of its parent's memory."""
        return bool(self.flags & _FORKED_WITHOUT_EXEC)


def stat_of(pid: int) -> Stat:
    fields = _stat_fields(pid)
    return Stat(fields[0], *map(int, fields[1:7])) if fields else Stat()


def _stat_fields(pid: int) -> list[str]:
    return read(f"/proc/{pid}/stat").rpartition(")")[2].split()


def parent_of(pid: int) -> int:
    return stat_of(pid).parent


def environment_of(pid: int) -> dict[str, str]:
    """The environment as it was at the exec."""
    pairs = (entry.partition("=") for entry in read(f"/proc/{pid}/environ").split("\0"))
    return {name: value for name, equals, value in pairs if name and equals}


def working_folder_of(pid: int) -> str:
    return _link(f"/proc/{pid}/cwd")


def runs_python(pid: int) -> bool:
    program = os.path.basename(_link(f"/proc/{pid}/exe"))
    return program.startswith("python") or "/libpython" in read(f"/proc/{pid}/maps")


def bytes_moved(pid: int, thread: int | None = None) -> tuple[int, int]:
    """The bytes read and written through files and pipes. Linux does not count a socket's."""
    text = read(f"/proc/{pid}/io" if thread is None else f"/proc/{pid}/task/{thread}/io")
    counts = [*map(int, re.findall(r"^[rw]char: (\d+)", text, re.MULTILINE)), 0, 0]
    return counts[0], counts[1]


def stream_of(pid: int, descriptor: int) -> str | None:
    """The name of the pipe, socket or terminal that a descriptor has open.

    The name is used in place of a `stat`, which would hang on a file system that hangs.
    """
    name = _link(f"/proc/{pid}/fd/{descriptor}")
    return name if name.startswith(("pipe:", "socket:", "/dev/pts/", "/dev/tty")) else None


def is_on_a_file_system(file: str) -> bool:
    """A regular file may be on FUSE or NFS, where a read waits for a server with no timeout."""
    return file.startswith("/") and not file.startswith("/dev/")


def reopened(descriptor: int) -> BinaryIO:
    """One of our own files, open for reading, with an offset of its own."""
    return open(f"/proc/self/fd/{descriptor}", "rb")


def _link(path: str) -> str:
    with contextlib.suppress(OSError):
        return os.readlink(path)
    return ""


def rename_self(name: str, command_line: str) -> None:
    """Change what `ps` shows and `pkill` matches. The new line is cut to the old one's length."""
    ctypes.CDLL(None).prctl(_PR_SET_NAME, name.encode(), 0, 0, 0)
    start, end = map(int, _stat_fields(os.getpid())[45:47])
    if start:
        size = end - start
        ctypes.memmove(start, os.fsencode(command_line)[: size - 1].ljust(size, b"\0"), size)
