"""Tells a job's own processes from the helpers that it has detached on purpose.

A helper is detached by giving it a session of its own. Launchers give one to each rank as well,
and a rank stays the job's own.
"""

from collections.abc import Collection

from ... import linux
from ...observe.linux import process, procfs
from ..rank_variables import rank_of


class Members:
    def __init__(
        self, root: int, command: int, observers: Collection[int], streams: Collection[str]
    ) -> None:
        """The job is the tree of `root`, less our own `observers`. `streams` lead to the user."""
        self.observers = observers
        self._root, self._streams = root, streams
        self._sessions = {process.stat_of(root).session, command}

    def own(self) -> list[int]:
        """The processes that may be reported as left behind, and that `--kill` may end."""
        return [pid for pid, stat in self._tree().items() if stat.session in self._sessions]

    def detached(self) -> list[int]:
        return [pid for pid, stat in self._tree().items() if stat.session not in self._sessions]

    def watched(self) -> list[int]:
        """The job's own processes, and those in other sessions that it may be waiting for."""
        tree, sessions = self._tree(), set(self._sessions)
        for pid, stat in tree.items():
            parent = tree.get(stat.parent)
            is_a_new_leader = stat.session == pid and pid not in sessions
            if is_a_new_leader and parent and parent.session in sessions and self._is_tied(pid):
                sessions.add(pid)
        return [pid for pid, stat in tree.items() if stat.session in sessions]

    def left_behind(self) -> list[int]:
        """The job's own processes, less those that only serve a helper's pipe."""
        served = {pipe for pid in self.detached() for pipe in self._pipes_of(pid)}
        now = procfs.snapshot_of(self.own())
        serving = {
            thread.pid
            for thread in now.threads.values()
            if thread.descriptor is not None
            and process.stream_of(thread.pid, thread.descriptor) in served
        }
        return [pid for pid in now.resident if pid not in serving]

    def _tree(self) -> dict[int, process.Stat]:
        """Parents come before their children."""
        pids = [self._root, *linux.descendants(self._root)]
        tree = {pid: process.stat_of(pid) for pid in pids if pid not in self.observers}
        for pid, stat in tree.items():
            # A detached launcher's ranks are not the job's, and an orphan's rank cannot be told.
            is_unknown = stat.session == pid and pid not in self._sessions
            is_of_the_job = stat.parent in tree and tree[stat.parent].session in self._sessions
            if is_unknown and is_of_the_job and rank_of(pid) is not None:
                self._sessions.add(pid)
        return tree

    def _is_tied(self, pid: int) -> bool:
        """Whether its parent waits for it, shares a pipe with it, or gave it a terminal or rank."""
        stat = process.stat_of(pid)
        waits = procfs.snapshot_of([stat.parent]).threads.values()
        return (
            bool(stat.terminal)
            or rank_of(pid) is not None
            or any(thread.call in procfs.WAITS_FOR_A_CHILD for thread in waits)
            or not self._pipes_of(pid).isdisjoint(self._pipes_of(stat.parent))
        )

    def _pipes_of(self, pid: int) -> set[str]:
        files = linux.descriptors(pid).values()
        return {file for file in files if file.startswith("pipe:") and file not in self._streams}
