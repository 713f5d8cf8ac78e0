"""The processes and shared memory that a job leaves behind."""

import os
import time
from collections.abc import Collection, Iterator, Sequence

from ..core.stacks import Stack, place_of
from ..findings import Rule
from ..judge.diagnosis import Diagnosis
from ..judge.waits import with_users_code_first
from ..subject import linux
from ..subject.shared_memory import pid_in, used_by

_LOOKS_FOR_A_USER = (0.0, 0.1, 0.5, 2.0, 8.0)
"""The ages at which a new file is looked for among the job's. Reading its maps is not cheap."""


class SharedFiles:
    """Linux does not say who made a file. It is the job's if the job uses it, or it has its pid."""

    def __init__(self) -> None:
        self._old = linux.shared_memory()
        self._pids: set[int] = set()
        self._used: set[str] = set()
        self._new: dict[str, tuple[float, int]] = {}
        """When each was first seen, and how often its user has been looked for."""

    def note_processes(self, pids: Collection[int]) -> None:
        self._pids.update(pids)

    def are_to_be_traced(self) -> bool:
        now, present = time.monotonic(), linux.shared_memory() - self._old
        self._used &= present
        unknown = (each for each in present - self._used if pid_in(each) not in self._pids)
        self._new = {name: self._new.get(name, (now, 0)) for name in unknown}
        return any(
            looks < len(_LOOKS_FOR_A_USER) and now - since >= _LOOKS_FOR_A_USER[looks]
            for since, looks in self._new.values()
        )

    def trace(self, pids: Collection[int]) -> None:
        self.note_processes(pids)
        if any(pid_in(each) not in self._pids for each in self._new):
            self._used |= used_by(pids) & self._new.keys()
        self._new = {name: (since, looks + 1) for name, (since, looks) in self._new.items()}

    def check(self, detached: Collection[int]) -> Iterator[Diagnosis]:
        """A file that one of the `detached` helpers still uses has not been forgotten."""
        present = linux.shared_memory() - self._old - used_by(detached)
        ended = self._pids - set(detached)
        if left := sorted(name for name in present if name in self._used or pid_in(name) in ended):
            shown = ", ".join(os.path.join(linux.SHARED_MEMORY, each) for each in left[:5])
            message = f"{len(left)} shared-memory file(s) outlived the job"
            yield Diagnosis(
                Rule.SHARED_MEMORY.broken(0, message, "none left", shown),
                "Unlink each segment when its work is done, in a finally block or a finalizer.",
            )


def orphans(stacks: Sequence[Stack]) -> Diagnosis:
    stacks = sorted(with_users_code_first(stacks), key=lambda each: each.place is None)
    message = f"{len({each.pid for each in stacks})} process(es) outlived the job"
    if place := place_of(stacks):
        message += f", at {place}"
    return Diagnosis(
        Rule.ORPHAN.broken(0, message, stacks=stacks),
        "Stop and join each process before the program ends, or have it end with its parent.",
    )
