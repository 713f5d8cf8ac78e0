"""Turns the places that a process names into frames, with their source and their owner."""

import linecache
import os
from collections.abc import Callable
from dataclasses import dataclass

from ..core.stacks import Frame, Owner


@dataclass(frozen=True)
class FrameResolver:
    stdlib: str
    harness: tuple[str, ...] = ()
    """Path prefixes of our own code inside the process."""
    real_path: Callable[[str], str] = os.path.realpath

    def frame(self, file: str, line: int, function: str) -> Frame:
        path = file if file.startswith("<") else self.real_path(file)
        in_stdlib = path.startswith(("<", os.path.realpath(self.stdlib) + os.sep))
        owner = Owner.LOADER
        if path.startswith(self.harness):
            owner = Owner.HARNESS
        elif in_stdlib and "-packages" not in path:
            owner = Owner.PYTHON
        linecache.checkcache(path)
        return Frame(path, line, function, linecache.getline(path, line).strip(), owner)
