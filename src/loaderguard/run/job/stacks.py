"""The stacks of a job, with each process named as its user would: by its rank or as a worker."""

from collections.abc import Callable, Iterable

from ...core.stacks import Stack
from ...judge.waits import is_in_a_read
from ...observe import py_spy
from ...observe.linux import process
from ...observe.linux.ranks import rank_of
from ...observe.py_spy import NoStacksError, PythonThread
from ...subject import linux


class JobStacks:
    def __init__(self, command: int, say: Callable[[str], None]) -> None:
        """`say` is told at the first failed read why there are no stacks."""
        self.has_failed = False
        self._command, self._say = command, say

    def read(self, pids: Iterable[int]) -> list[Stack]:
        """Parents must come before their children. A stack's `ident` is its thread's id."""
        names: dict[int, str] = {}
        stacks = []
        for pid in pids:
            threads = self._threads_of(pid)
            name = names[pid] = self._name(pid, threads, names.get(process.parent_of(pid)))
            for each in threads:
                thread = "main thread" if each.is_main else f"thread {each.name}"
                stacks.append(Stack(f"{name}, {thread}", each.frames, pid, each.tid or 0))
            if not threads:
                command = " ".join(linux.command_line(pid).split())[:100]
                stacks.append(Stack(f"{name}, no Python stack: {command}", [], pid, pid))
        return stacks

    def _threads_of(self, pid: int) -> list[PythonThread]:
        try:
            return py_spy.threads_of(pid)
        except NoStacksError as error:
            if not self.has_failed:
                self._say(str(error))
            self.has_failed = True
            return []

    def _name(self, pid: int, threads: list[PythonThread], parent: str | None) -> str:
        main = next((each for each in threads if each.is_main), PythonThread("", pid, True, []))
        is_in_a_rank = parent is not None and parent.startswith("rank")
        if pid == self._command:
            return f"main process (pid {pid})"
        if (rank := rank_of(pid)) is not None:
            return f"rank {rank} (pid {pid})"
        if main.worker is not None or (is_in_a_rank and is_in_a_read(Stack("", main.frames))):
            number = "" if main.worker is None else f" {main.worker}"
            owner = f" of {str(parent).partition(' (')[0]}" if is_in_a_rank else ""
            return f"worker{number}{owner} (pid {pid})"
        if main.rank is not None and not is_in_a_rank:
            return f"rank {main.rank} (pid {pid})"
        return f"process {pid}"
