"""What forked workers inherit with a dataset: its open files, and its large collections."""

from __future__ import annotations

import contextlib
import fcntl
import io
import os
import stat
import weakref
from typing import Any

from ..protocol.records import Copied
from .copies import Collection, large_collections


class Inheritance:
    """The consumer makes this before it forks. In any other process it is empty."""

    def __init__(self, objects: dict[str, Any], earlier: Inheritance | None) -> None:
        self._consumer = os.getpid()
        files = {name: it for name, it in objects.items() if issubclass(type(it), io.IOBase)}
        self._files = {name: weakref.ref(file) for name, file in files.items()}
        self._collections: list[Collection] = [] if earlier else large_collections(objects)

    def offsets(self) -> dict[str, int]:
        """A file that the worker has opened anew is another object, and so is left out."""
        found: dict[str, int] = {}
        numbers = set()
        for name, reference in self._files.items() if os.getpid() != self._consumer else ():
            with contextlib.suppress(OSError, ValueError, AttributeError):  # It is closed or gone.
                number = reference().fileno()  # type: ignore[union-attr]
                mode = fcntl.fcntl(number, fcntl.F_GETFL) & os.O_ACCMODE
                is_an_input = mode == os.O_RDONLY and stat.S_ISREG(os.fstat(number).st_mode)
                if is_an_input and number not in numbers:
                    found[name] = os.lseek(number, 0, os.SEEK_CUR)
                numbers.add(number)
        return found

    def copies(self) -> list[Copied]:
        if os.getpid() == self._consumer:
            return []
        return [*filter(None, (collection.copied() for collection in self._collections))]


BY_LOADER: dict[str, Inheritance] = {}
