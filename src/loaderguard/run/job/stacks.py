"""The stacks of a job, with each process named as its user would: by its rank or as a worker."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

from ... import linux
from ...core.stacks import Frame, Owner, Role, Stack
from ...judge.waits import is_in_a_read
from ...observe import py_spy
from ...observe.linux import process
from ...observe.py_spy import NoStacksError, PythonThread
from ..package_links import HARNESS_CODE
from ..rank_variables import rank_of


class _Process(NamedTuple):
    role: Role
    name: str


class JobStacks:
    def __init__(self, command: int, say: Callable[[str], None]) -> None:
        """`say` is told at the first failed read why there are no stacks."""
        self.has_failed = False
        self._command, self._say = command, say

    def read(self, pids: Iterable[int]) -> list[Stack]:
        """Parents must come before their children. A stack's `ident` is its thread's id."""
        known: dict[int, _Process] = {}
        stacks = []
        for pid in pids:
            threads = self._threads_of(pid)
            role, name = known[pid] = self._identify(
                pid, threads, known.get(process.parent_of(pid))
            )
            label = f"process {pid}" if role is Role.OTHER else f"{name} (pid {pid})"
            for thread in threads:
                own = "main thread" if thread.is_main else f"thread {thread.name}"
                facts = {"ident": thread.tid or 0, "role": role, "is_main": thread.is_main}
                frames = [*map(_with_our_own_marked, thread.frames)]
                stacks.append(Stack.of(label, own, frames, pid=pid, **facts))
            if not threads:
                own = f"no Python stack: {' '.join(linux.command_line(pid).split())[:100]}"
                stacks.append(Stack.of(label, own, [], pid=pid, ident=pid, role=role))
        return stacks

    def _threads_of(self, pid: int) -> list[PythonThread]:
        try:
            return py_spy.threads_of(pid)
        except NoStacksError as error:
            if not self.has_failed:
                self._say(str(error))
            self.has_failed = True
            return []

    def _identify(self, pid: int, threads: list[PythonThread], parent: _Process | None) -> _Process:
        main = next((t for t in threads if t.is_main), PythonThread("", pid, True, []))
        owner = parent.name if parent and parent.role is Role.RANK else None
        if pid == self._command:
            return _Process(Role.CONSUMER, "main process")
        if (rank := rank_of(pid)) is not None:
            return _Process(Role.RANK, f"rank {rank}")
        if main.worker is not None or (owner and is_in_a_read(Stack("", main.frames))):
            name = "worker" if main.worker is None else f"worker {main.worker}"
            return _Process(Role.WORKER, f"{name} of {owner}" if owner else name)
        if main.rank is not None and not owner:
            return _Process(Role.RANK, f"rank {main.rank}")
        return _Process(Role.OTHER, "process")


def _with_our_own_marked(frame: Frame) -> Frame:
    """An audited job has frames of the agent, and of the driver if it is an experiment."""
    return replace(frame, owner=Owner.HARNESS) if frame.file.startswith(HARNESS_CODE) else frame
