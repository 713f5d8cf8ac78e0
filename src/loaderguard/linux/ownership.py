"""Clues to whose a shared-memory file is. None of them proves who made it."""

from __future__ import annotations

import re
from typing import Iterable

from . import shared_memory_in_use

_PID_IN_NAME = re.compile(r"[A-Za-z_.-]*[_.-](\d+)(?:[_.-]|$)")


def used_by(pids: Iterable[int]) -> set[str]:
    return {name for pid in pids for name in shared_memory_in_use(pid)}


def pid_in(name: str) -> int | None:
    match = _PID_IN_NAME.match(name)
    return int(match.group(1)) if match else None
