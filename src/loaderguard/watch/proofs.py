"""Proves that a job has deadlocked: nothing inside or outside it can end its waits."""

import signal
from collections.abc import Callable, Collection

from ..judge.waits import is_in_a_read
from ..observe.idle import IdlePeriod
from ..observe.linux import outside, process, procfs, sharing
from ..observe.locked import LockedProcesses
from ..observe.snapshot import Snapshot
from ..subject import linux
from .members import WAITS_FOR_A_CHILD
from .ranks import rank_of
from .stacks import JobStacks

_FROZEN_SECONDS = 2.0
_NEVER_AWAITED = {
    *(signal.SIGINT, signal.SIGWINCH, signal.SIGPIPE, signal.SIGXFSZ, signal.SIGPROF),
    *(signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT),
}
"""Python, readline and crash handlers catch these in any program."""


class DeadlockProver:
    def __init__(
        self, snapshot: Callable[[], Snapshot], command: int, stacks: JobStacks, start: Snapshot
    ) -> None:
        self._snapshot, self._command, self._stacks = snapshot, command, stacks
        self._now = start
        self._idle = IdlePeriod(start)
        self._locked = LockedProcesses()
        self._locked_programs: set[int] = set()
        self._locked_readers: set[int] = set()

    @property
    def locked(self) -> set[int]:
        """The processes in which every thread waits for one of that process's own locks."""
        return self._locked.pids

    def extend(self, now: Snapshot) -> None:
        self._now = now
        self._idle.extend(now)
        for pid in self._locked.update(now):
            # Any other process may be a helper that waits for ever on purpose.
            if self._is_a_program(pid):
                self._locked_programs.add(pid)
            elif any(map(is_in_a_read, self._stacks.read([pid]))):
                self._locked_readers.add(pid)
        self._locked_programs &= self.locked
        self._locked_readers &= self.locked

    def is_deadlocked(self, worked_at: float, observers: Collection[int]) -> bool:
        """A job that still works, as it last did at `worked_at`, may not need a locked process."""
        if self._now.time - worked_at < _FROZEN_SECONDS:
            return False
        return (
            bool(self._locked_readers)
            or any(not self._may_await_a_signal(pid) for pid in self._locked_programs)
            or self._is_frozen(observers)
        )

    def _is_frozen(self, observers: Collection[int]) -> bool:
        now = self._now
        return (
            self._idle.frozen_seconds >= _FROZEN_SECONDS
            and not any(thread.call == "pause" for thread in now.threads.values())
            # No child of a frozen job ends, so no SIGCHLD comes.
            and not any(_awaited_signals(pid) - {signal.SIGCHLD} for pid in now.resident)
            and not outside.may_be_woken(now, 0)
            and not sharing.shares_a_wait(now, observers)
            and self._snapshot().activity == now.activity
        )

    def _may_await_a_signal(self, pid: int) -> bool:
        awaited = _awaited_signals(pid)
        return bool(awaited if linux.children(pid) else awaited - {signal.SIGCHLD})

    def _is_a_program(self, pid: int) -> bool:
        """The command itself, one that a shell around it waits for, or a launcher's rank."""
        if pid == self._command or rank_of(pid) is not None:
            return True
        parent = process.parent_of(pid)
        waits = [thread.call for thread in self._now.threads_of(parent).values()]
        is_awaited = bool(waits) and all(call in WAITS_FOR_A_CHILD for call in waits)
        return is_awaited and linux.children(parent) == [pid] and self._is_a_program(parent)


def _awaited_signals(pid: int) -> set[int]:
    """A handler of one of these may be what ends the process's wait."""
    return ((procfs.caught_signals(pid) or set()) & signal.valid_signals()) - _NEVER_AWAITED
