"""Stacks of a subject's threads, with each frame marked by whose code it is."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from .fields import StrEnum


class Owner(StrEnum):
    LOADER = "loader"
    PYTHON = "python"
    HARNESS = "harness"


class Role(StrEnum):
    """What a stack's process is in its job."""

    CONSUMER = "consumer"
    RANK = "rank"
    WORKER = "worker"
    OTHER = "other"


@dataclass(frozen=True)
class Frame:
    file: str
    line: int
    function: str
    source: str = ""
    owner: Owner = Owner.LOADER

    @property
    def name(self) -> str:
        """The file and function. The line is left out, as it moves with every edit."""
        return f"{os.path.basename(self.file)}:{self.function}"

    @property
    def is_in_a_package(self) -> bool:
        return "-packages/" in self.file

    @property
    def package(self) -> str:
        """The top folder or file of an installed package."""
        return self._as_installed.partition("/")[0]

    @property
    def _as_installed(self) -> str:
        return self.file.rpartition("-packages/")[2]

    def seen_from(self, folder: str) -> str:
        """The place, with a path that is short if it is in a package or under `folder`."""
        file, prefix = self.file, folder.rstrip(os.sep) + os.sep
        if self.is_in_a_package:
            file = self._as_installed
        elif folder and file.startswith(prefix):
            file = file[len(prefix) :]
        return f"{file}:{self.line} in {self.function}"

    def __str__(self) -> str:
        try:
            return self.seen_from(os.getcwd())
        except FileNotFoundError:  # The working folder has been removed.
            return self.seen_from("")


@dataclass(frozen=True)
class Stack:
    thread: str
    """A label for a reader, such as "worker 12, main thread". Nothing is decided by it."""
    frames: Sequence[Frame]
    """The innermost comes first."""
    pid: int = 0
    ident: int = 0
    role: Role = Role.OTHER
    is_main: bool = False
    """Whether it is its process's main thread."""
    is_busy: bool = False
    """Whether it is the thread that was found to spin."""
    process: str = ""
    name: str = ""
    """The two halves of the label."""

    @classmethod
    def of(cls, process: str, name: str, frames: Sequence[Frame], **facts: Any) -> Stack:
        label = f"{process}, {name}" + (" (busy)" if facts.get("is_busy") else "")
        return cls(label, frames, process=process, name=name, **facts)

    @property
    def is_the_consumer(self) -> bool:
        return self.role is Role.CONSUMER and self.is_main

    @property
    def place(self) -> Frame | None:
        """The innermost frame of the loader's own code."""
        return next((frame for frame in self.frames if frame.owner is Owner.LOADER), None)

    @staticmethod
    def from_json(data: dict[str, Any]) -> Stack:
        frames = [Frame(**{**frame, "owner": Owner(frame["owner"])}) for frame in data["frames"]]
        return Stack(**{**data, "frames": frames, "role": Role(data["role"])})


def place_of(stacks: Iterable[Stack]) -> Frame | None:
    return next((stack.place for stack in stacks if stack.place), None)
