"""Compiles `clock.c` on first use, so that installing needs no compiler."""

import contextlib
import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

_SOURCE = Path(__file__).with_name("clock.c")
_FLAGS = ("-O2", "-std=gnu11", "-shared", "-fPIC", "-fno-delete-null-pointer-checks")
# Before glibc 2.34, some of the wrapped functions are in libraries that a program may not load.
_LIBRARIES = ("-Wl,--no-as-needed", "-ldl", "-lpthread", "-lrt")
_COMPILE_SECONDS = 60


class NoClockError(Exception):
    """Timed waits cannot be skipped here. The message says why."""


def put_library(destination: Path) -> None:
    """Copy the library from the user's cache, or else compile it and leave a copy there."""
    key = hashlib.sha256(_SOURCE.read_bytes())
    key.update(repr([_FLAGS, _LIBRARIES, platform.machine(), platform.libc_ver()]).encode())
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    cached = Path(cache, "loaderguard", f"clock-{key.hexdigest()[:20]}.so")
    try:
        shutil.copyfile(cached, destination)
    except OSError:
        _compile(destination)
        with contextlib.suppress(OSError):  # A home folder may be read-only.
            _store(destination, cached)


def _compile(library: Path) -> None:
    try:
        compiler = shlex.split(os.environ.get("CC", "")) or ["cc"]
    except ValueError as error:
        raise NoClockError(f"CC is not a command: {error}") from None
    try:
        done = subprocess.run(
            [*compiler, *_FLAGS, "-o", library, _SOURCE, *_LIBRARIES],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_COMPILE_SECONDS,
        )
    except OSError:
        raise NoClockError(f"there is no C compiler {compiler[0]!r}") from None
    except subprocess.TimeoutExpired:
        raise NoClockError(f"{compiler[0]} took over {_COMPILE_SECONDS} s") from None
    if done.returncode or not library.exists():
        said = done.stderr.decode(errors="replace").splitlines()
        cause = [line.rpartition("error: ")[2] for line in said if "error" in line] or said
        raise NoClockError(": ".join([f"{compiler[0]} cannot compile the clock", *cause[:1]]))


def _store(library: Path, cached: Path) -> None:
    """The rename keeps a run that starts meanwhile from finding half a file."""
    cached.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cached.parent) as folder:
        os.replace(shutil.copy(library, folder), cached)
