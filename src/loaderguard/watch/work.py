"""Tells from the stacks whether a job in which nothing moves is at work all the same.

A thread that has run may have computed in silence, or slept between two steps, or only polled.
"""

from collections.abc import Iterator

from ..core.stacks import Frame, Owner, Stack
from ..judge.waits import is_installed, is_main, with_users_code_first
from ..observe import polling
from ..observe.linux import process
from ..observe.progress import Progress
from ..observe.snapshot import Snapshot, Thread
from .pacer import Pacer
from .stacks import JobStacks


class WorkDetector:
    def __init__(self, progress: Progress, stacks: JobStacks) -> None:
        """Work that is found is noted in `progress`."""
        self._progress, self._stacks = progress, stacks
        self._pacer = Pacer()
        self._working: int | None = None
        """The thread whose stack last showed that it was at work."""
        self._polling: tuple[float, set[object]] | None = None
        """When threads were first seen in loops that only wait, and where."""

    @property
    def awaits_a_second_look(self) -> bool:
        return self._polling is not None

    def may_have_worked(self, now: Snapshot, since: float) -> bool:
        progress = self._progress
        active = {tid for tid, time in progress.ran.items() if time > since}
        busy = {tid for tid, time in progress.busy.items() if time > since}
        main_threads = (active - busy) & now.resident.keys()
        may_have_begun = any(now.threads[tid].state == "R" for tid in main_threads)
        if may_have_begun or (self._working in active and not self._pacer.is_due):
            return True
        loops: set[object] = set()
        with self._pacer.spending():
            for tid, stack in self._stacks_of(now, active, first=busy):
                thread = now.threads[tid]
                if _is_in_a_polling_loop(stack) and (tid in busy or tid == thread.pid):
                    loops.add((tid, stack.place and stack.place.name))
                elif tid in busy or _sleeps_between_steps(stack, tid, thread, now):
                    progress.note(progress.busy[tid] if tid in busy else progress.ran[tid])
                    self._working, self._polling = tid, None
                    return True
        self._working = None
        if not loops or self._polling == (progress.latest, loops):
            return False
        # Such a thread may have worked until a moment ago, so it is given the time once more.
        progress.note(now.time)
        self._polling = progress.latest, loops
        return True

    def _stacks_of(
        self, now: Snapshot, tids: set[int], first: set[int]
    ) -> Iterator[tuple[int, Stack]]:
        """A process is read only when its turn comes, as one thread at work settles the matter."""
        ordered = sorted(tids, key=lambda tid: tid not in first)
        for pid in dict.fromkeys(now.threads[tid].pid for tid in ordered):
            stacks = {each.ident: each for each in with_users_code_first(self._stacks.read([pid]))}
            for tid in now.threads_of(pid).keys() & tids:
                yield tid, stacks.get(tid, Stack("", []))


def _is_in_a_polling_loop(stack: Stack) -> bool:
    """A call into a library from such a loop may be real work, whatever its name."""
    is_in_a_library = any(map(is_installed, stack.frames[:1]))
    return stack.place is not None and not is_in_a_library and polling.is_polling(stack.place)


def _sleeps_between_steps(stack: Stack, tid: int, thread: Thread, now: Snapshot) -> bool:
    """Whether the thread waits for time to pass, and not for something to happen."""
    if not stack.frames:
        return tid == thread.pid and thread.call in ("nanosleep", None)
    if (place := stack.place) is None or _is_a_chore(stack, place):
        return False
    # A launcher has children and none of the user's code, and it only monitors.
    if is_installed(place) and stack.pid in map(process.parent_of, now.resident):
        return False
    inner = stack.frames[: stack.frames.index(place)]
    if any("/asyncio/" in each.file for each in inner):
        return True
    is_an_event = bool(inner) and inner[-1].name == "threading.py:wait"
    return thread.untimed_call is None and (is_an_event or "sleep" in place.source)


def _is_a_chore(stack: Stack, place: Frame) -> bool:
    is_outermost = sum(each.owner is Owner.LOADER for each in stack.frames) == 1
    return not is_main(stack) and (
        polling.is_polling(place) or (is_outermost and polling.is_a_chore(place))
    )
