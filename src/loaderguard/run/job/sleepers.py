"""Tells whether a job in which nothing moves may be taking steps, with a sleep between them.

A loop that sleeps between steps and one that polls for a file look the same from outside, so both
get the benefit of the doubt. A loop that polls a queue, or that is a library's, does not. Only the
kernel's word and the owner of each frame's file are used, never a line's text or a function's name.
"""

from collections.abc import Iterator

from ...core.stacks import Stack
from ...judge.waits import is_installed, with_users_code_first
from ...observe.linux import process
from ...observe.linux.procfs import POLLS
from ...observe.snapshot import Snapshot, Thread
from ..rank_variables import rank_of
from .pacer import Pacer
from .stacks import JobStacks

_QUEUE_MODULES = ("/queue.py", "/multiprocessing/")


class Sleepers:
    def __init__(self, stacks: JobStacks) -> None:
        self._stacks = stacks
        self._pacer = Pacer()
        self._answers: dict[int, bool] = {}
        """For each thread whose stack has been read, whether it may be taking steps."""

    def any_takes_steps(self, now: Snapshot, woken: set[int]) -> bool:
        """`woken` are the threads that have run lately."""
        candidates = {tid for tid in woken if _may_hold_up_the_job(tid, now)}
        if self._pacer.is_due:
            self._answers.clear()
        if any(self._answers.get(tid) for tid in candidates):
            return True
        if unknown := candidates - self._answers.keys():
            with self._pacer.spending():
                for tid, answer in self._examine(now, unknown):
                    self._answers[tid] = answer
                    if answer:
                        return True
        return False

    def _examine(self, now: Snapshot, tids: set[int]) -> Iterator[tuple[int, bool]]:
        """A process is read only when its turn comes, as one sleeper settles the matter."""
        for pid in now.resident:
            if own := now.threads_of(pid).keys() & tids:
                children = [child for child in now.resident if process.parent_of(child) == pid]
                launches_ranks = any(rank_of(child) is not None for child in children)
                stacks = [] if launches_ranks else with_users_code_first(self._stacks.read([pid]))
                by_thread = {stack.ident: stack for stack in stacks if stack.frames}
                for tid in own:
                    if tid in by_thread:
                        yield tid, may_take_steps(by_thread[tid], now.threads[tid], bool(children))
                    else:
                        # With no stacks at all, nothing shows that the thread only polls.
                        yield tid, not by_thread and not launches_ranks


def _may_hold_up_the_job(tid: int, now: Snapshot) -> bool:
    """A thread other than the main one matters only if the main one may be waiting for it."""
    main = now.threads.get(now.threads[tid].pid)
    return main is None or tid == main.pid or main.call in ("futex", None)


def may_take_steps(stack: Stack, thread: Thread, has_children: bool) -> bool:
    if (place := stack.place) is None:
        return False
    # A process with none of the user's code only monitors its children, or serves its parent.
    if is_installed(place) and (has_children or stack.ident != thread.pid):
        return False
    called = stack.frames[: stack.frames.index(place)]
    if any(module in frame.file for frame in called for module in _QUEUE_MODULES):
        return False
    # Linux does not count a socket's bytes, so a library that polls may be talking to a server.
    return thread.call in POLLS or not any(map(is_installed, called))
