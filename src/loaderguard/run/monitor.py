"""Decides whether a process tree has deadlocked, and what has outlived its program.

A scenario and a user's job both ask here, and differ only in their `Policy`. The answer
is an observation, which the caller writes into its history along with the stacks.
"""

import signal
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from .. import linux
from ..core.stacks import Stack
from ..judge.observations import Deadlocked, Outlived, ProcessFacts
from ..judge.waits import is_at_exit, is_in_a_read
from ..observe.idle import IdlePeriod
from ..observe.linux import outside, process, procfs, sharing
from ..observe.locked import LockedProcesses
from ..observe.snapshot import Snapshot
from .rank_variables import rank_of

_NEVER_AWAITED = {
    *(signal.SIGINT, signal.SIGWINCH, signal.SIGPIPE, signal.SIGXFSZ, signal.SIGPROF),
    *(signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT),
}
"""Python, readline and crash handlers catch these in any program."""


@dataclass(frozen=True)
class Policy:
    frozen_seconds: float
    """For how long no thread may have run before a deadlock is proved."""
    is_closed: bool
    """Whether the tree is ours alone, so that no other program signals it or shares its locks."""
    proves_by_process: bool
    """Whether one process that waits on its own locks is a deadlock, while others still poll."""


SCENARIO = Policy(0.25, is_closed=True, proves_by_process=False)
JOB = Policy(2.0, is_closed=False, proves_by_process=True)


@dataclass(frozen=True)
class Tree:
    """How to look at the processes."""

    snapshot: Callable[[], Snapshot]
    stacks: Callable[[Iterable[int]], list[Stack]]
    main_process: Callable[[], int]
    observers: Collection[int] = ()
    """Our own processes, which hold some of the tree's pipes and never use them."""


class Monitor:
    def __init__(self, tree: Tree, policy: Policy) -> None:
        self._tree, self._policy = tree, policy
        self._locked = LockedProcesses()
        self._locked_programs: set[int] = set()
        self._locked_readers: set[int] = set()

    @property
    def facts(self) -> ProcessFacts:
        return ProcessFacts(locked=sorted(self._locked.pids))

    def deadlock(self, idle: IdlePeriod, at_known_locks: int = 0) -> Deadlocked | None:
        """`at_known_locks` threads wait for file locks that the caller holds and will keep."""
        is_locked = self._policy.proves_by_process and self._has_a_locked_process(idle.latest)
        if is_locked or self._is_frozen(idle, at_known_locks):
            return Deadlocked(seconds=idle.seconds, facts=self.facts)
        return None

    def has_lingered(self, idle: IdlePeriod, linger: float, at_known_locks: int = 0) -> bool:
        """Whether what is still there has had its time to go, or never will."""
        return self._is_frozen(idle, at_known_locks) or idle.seconds >= linger

    def orphans(self, idle: IdlePeriod, linger: float) -> Outlived | None:
        """Ask once the program has ended."""
        if idle.latest.threads and self.has_lingered(idle, linger):
            return Outlived(len(idle.latest.resident), seconds=idle.seconds)
        return None

    def _is_frozen(self, idle: IdlePeriod, at_known_locks: int) -> bool:
        """Every thread waits with no timeout, and nothing outside the tree can end a wait."""
        now = idle.latest
        return (
            idle.frozen_seconds >= self._policy.frozen_seconds
            and not outside.may_be_woken(now, at_known_locks)
            and (self._policy.is_closed or not self._may_be_woken_by_a_stranger(now))
            # Another program may have answered and hung up since the snapshot.
            and self._tree.snapshot().activity == now.activity
        )

    def _may_be_woken_by_a_stranger(self, now: Snapshot) -> bool:
        return (
            any(thread.call == "pause" for thread in now.threads.values())
            # No child of a frozen tree ends, so no SIGCHLD comes.
            or any(_awaited_signals(pid) - {signal.SIGCHLD} for pid in now.resident)
            or sharing.shares_a_wait(now, self._tree.observers)
        )

    def _has_a_locked_process(self, now: Snapshot) -> bool:
        for pid in self._locked.update(now):
            if self._is_a_program(pid, now):
                if self._policy.is_closed or not self._may_be_a_supervisor(pid):
                    self._locked_programs.add(pid)
            # Any other process may be a helper that waits for ever on purpose.
            elif any(map(is_in_a_read, self._tree.stacks([pid]))):
                self._locked_readers.add(pid)
        self._locked_programs &= self._locked.pids
        self._locked_readers &= self._locked.pids
        return bool(self._locked_readers) or any(
            self._policy.is_closed or not _may_await_a_signal(pid) for pid in self._locked_programs
        )

    def _may_be_a_supervisor(self, pid: int) -> bool:
        """A program may leave the work to its children, and wait for Ctrl-C or for their signal."""
        return bool(linux.children(pid)) and not any(
            is_at_exit(stack) or is_in_a_read(stack) for stack in self._tree.stacks([pid])
        )

    def _is_a_program(self, pid: int, now: Snapshot) -> bool:
        """The main process, one that a shell around it waits for, or a launcher's rank."""
        if pid == self._tree.main_process() or rank_of(pid) is not None:
            return True
        parent = process.parent_of(pid)
        waits = [thread.call for thread in now.threads_of(parent).values()]
        is_awaited = bool(waits) and all(call in procfs.WAITS_FOR_A_CHILD for call in waits)
        return is_awaited and linux.children(parent) == [pid] and self._is_a_program(parent, now)


def _may_await_a_signal(pid: int) -> bool:
    awaited = _awaited_signals(pid)
    return bool(awaited if linux.children(pid) else awaited - {signal.SIGCHLD})


def _awaited_signals(pid: int) -> set[int]:
    """A handler of one of these may be what ends the process's wait."""
    return ((procfs.caught_signals(pid) or set()) & signal.valid_signals()) - _NEVER_AWAITED
