"""The observer's side of `clock.c`: the file that it shares with a process tree."""

import contextlib
import ctypes
import mmap
import os
import platform
import re
import signal
import time
from collections.abc import Iterator
from pathlib import Path

from .clock_library import NoClockError, put_library

WAKE_SIGNAL = getattr(signal, "SIGRTMIN", 0) + 6
_TGKILL = {"x86_64": 234, "aarch64": 131}.get(platform.machine())
_BYTES = 8192
# These are positions in the file, which holds 64-bit numbers. A slot is a thread and its deadline.
_OFFSET, _HAS_KERNEL_TIMER, _SLOTS = 0, 1, 2


def preloading_the_clock(folder: Path) -> dict[str, str]:
    """The variable that preloads the library from the folder. Raises NoClockError."""
    if _TGKILL is None:
        raise NoClockError(f"the clock does not know {platform.machine()} machines")
    if re.search(r"[\s:$]", str(folder)):
        raise NoClockError(f"LD_PRELOAD cannot name a file in {folder.parent}")
    with _writing_to(folder):
        put_library(library := folder / "clock.so")
    # A sanitizer that the user preloads has to stay first.
    return {"LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {library}".strip()}


@contextlib.contextmanager
def _writing_to(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise NoClockError(f"cannot write to {folder.parent}: {error.strerror}") from None


class SharedClock:
    """Times are seconds on the tree's monotonic clock."""

    def __init__(self, folder: Path) -> None:
        """The folder must outlive the tree. Raises NoClockError."""
        self._file = folder / "clock"
        with _writing_to(folder):
            self._file.write_bytes(bytes(_BYTES))  # A hole could not be filled on a full disk.
            with open(self._file, "r+b") as file:
                self._numbers = memoryview(mmap.mmap(file.fileno(), _BYTES)).cast("q")
        self._syscall = ctypes.CDLL(None).syscall

    def environment(self) -> dict[str, str]:
        """The variable that puts a process with the library, and its descendants, on this clock."""
        return {"LOADERGUARD_CLOCK": str(self._file)}

    @property
    def has_kernel_timer(self) -> bool:
        """Whether any process has set an alarm, a POSIX timer or a timeout on a socket."""
        return bool(self._numbers[_HAS_KERNEL_TIMER])

    @property
    def offset(self) -> float:
        return self._numbers[_OFFSET] / 1e9

    def now(self) -> float:
        return (time.monotonic_ns() + self._numbers[_OFFSET]) / 1e9

    def deadlines(self) -> dict[int, float]:
        """When each recorded wait ends, by thread id. A thread that was killed stays listed."""
        slots = self._numbers[_SLOTS:].tolist()
        pairs = zip(slots[::2], slots[1::2], strict=True)
        return {thread: deadline / 1e9 for thread, deadline in pairs if thread and deadline}

    def advance_to(self, moment: float) -> None:
        """The clock never goes back. The extra microsecond makes up for rounding."""
        offset = int(moment * 1e9) + 1000 - time.monotonic_ns()
        self._numbers[_OFFSET] = max(offset, self._numbers[_OFFSET])

    def wake(self, pid: int, thread: int) -> None:
        """Make a thread look at the clock again."""
        self._syscall(*map(ctypes.c_long, (_TGKILL or 0, pid, thread, WAKE_SIGNAL)))

    def reset(self) -> None:
        """Go back to the real time. No process may be using the clock."""
        self._numbers[:] = memoryview(bytes(_BYTES)).cast("q")
