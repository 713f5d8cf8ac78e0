"""Which files a worker process is writing, as /proc shows them."""

import contextlib
import os
import stat
from pathlib import Path


def writes_own_file(pid: int) -> bool:
    """Whether the process has a named file open for writing that this process does not."""
    return bool(_written_by(pid) - _written_by(os.getpid()))


def _written_by(pid: int) -> set[tuple[int, int]]:
    files = set()
    with contextlib.suppress(OSError):  # The process has ended.
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(OSError):  # The descriptor has been closed.
                # The link's own permissions tell how the file was opened.
                if link.lstat().st_mode & stat.S_IWUSR:
                    file = link.stat()
                    if stat.S_ISREG(file.st_mode) and file.st_nlink:
                        files.add((file.st_dev, file.st_ino))
    return files
