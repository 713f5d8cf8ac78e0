"""What the kernel says about one process of a job that we did not write."""

import contextlib
import os
import re
import stat

from ...subject.linux import read


def parent_of(pid: int) -> int:
    return int([*read(f"/proc/{pid}/stat").rpartition(")")[2].split()[1:2], "0"][0])


def environment_of(pid: int) -> dict[str, str]:
    """As it was at the exec."""
    pairs = (each.partition("=") for each in read(f"/proc/{pid}/environ").split("\0"))
    return {name: value for name, _, value in pairs}


def working_folder_of(pid: int) -> str:
    with contextlib.suppress(OSError):
        return os.readlink(f"/proc/{pid}/cwd")
    return ""


def bytes_moved(pid: int, thread: int | None = None) -> tuple[int, int]:
    """Those read and those written, through files and pipes. Linux does not count a socket's."""
    text = read(f"/proc/{pid}/io" if thread is None else f"/proc/{pid}/task/{thread}/io")
    counts = [*map(int, re.findall(r"^[rw]char: (\d+)", text, re.MULTILINE)), 0, 0]
    return counts[0], counts[1]


def file_of(pid: int, descriptor: int) -> tuple[int, int] | None:
    """The device and inode of a pipe, terminal or socket. Other files are never waited for."""
    with contextlib.suppress(OSError):
        status = os.stat(f"/proc/{pid}/fd/{descriptor}")
        if not stat.S_ISREG(status.st_mode):
            return status.st_dev, status.st_ino
    return None
