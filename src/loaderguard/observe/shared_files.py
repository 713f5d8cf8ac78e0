"""The shared-memory files that a process tree has made.

Linux does not say who made a file. A new one is the tree's if the tree was seen to use it, or if
it has one of the tree's process ids in its name.
"""

import time
from collections.abc import Collection

from .. import linux
from ..linux.ownership import pid_in, used_by

_LOOKS_FOR_A_USER = (0.0, 0.1, 0.5, 2.0, 8.0)
"""The ages at which a new file is looked for among the tree's. Reading its maps is not cheap."""


class SharedFiles:
    def __init__(self) -> None:
        """Make it before the tree."""
        self._old = linux.shared_memory()
        self._pids: set[int] = set()
        self._used: set[str] = set()
        self._unknown: dict[str, tuple[float, int]] = {}
        """When each other file was first seen, and how often its user has been looked for."""

    def note_processes(self, pids: Collection[int]) -> None:
        self._pids.update(pids)

    def are_to_be_traced(self) -> bool:
        now = time.monotonic()
        self._unknown = {name: self._unknown.get(name, (now, 0)) for name in self._unattributed()}
        return any(
            looks < len(_LOOKS_FOR_A_USER) and now - since >= _LOOKS_FOR_A_USER[looks]
            for since, looks in self._unknown.values()
        )

    def trace(self, pids: Collection[int]) -> None:
        """Find out which of the new files these living processes use."""
        self.note_processes(pids)
        if unattributed := self._unattributed():
            self._used |= used_by(pids) & unattributed
        self._unknown = {name: (since, n + 1) for name, (since, n) in self._unknown.items()}

    def present(self, but_those_of: Collection[int] = ()) -> list[str]:
        new = linux.shared_memory() - self._old - used_by(but_those_of)
        pids = self._pids - set(but_those_of)
        return sorted(name for name in new if name in self._used or pid_in(name) in pids)

    def _unattributed(self) -> set[str]:
        new = linux.shared_memory() - self._old
        self._used &= new
        return {name for name in new - self._used if pid_in(name) not in self._pids}
