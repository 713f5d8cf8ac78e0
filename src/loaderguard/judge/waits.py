"""Reads the stacks of a stuck job: what each thread waits for, and which is the likely cause."""

import enum
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ..core.details import Clue
from ..core.stacks import Frame, Owner, Stack, place_of
from ..findings import Finding, Rule
from ..targets.built_in import internals
from .observations import ProcessFacts

_SUBSCRIPTS = ("__getitem__", "__getitems__")
_JOINS_A_PROCESS = {
    ("process.py", "join"),
    ("subprocess.py", "wait"),
    ("subprocess.py", "communicate"),
}
_COLLECTIVE_CALLS = ("backward(", "barrier(", "all_reduce(", "all_gather", "broadcast(")


class Wait(enum.Enum):
    """The likelier that it is the cause of a hang, the earlier it comes."""

    READ = "is stuck reading a sample"
    ROOM = "waits for room in a full queue"
    FILE = "waits to read or write a file"
    NETWORK = "waits for a socket"
    COLLECTIVE = "waits in a collective"
    OTHER = "is stuck"
    ITEM = "waits for an item from an empty queue"
    BATCH = "waits for a batch"
    FEEDER = "waits for a queue to be emptied"
    THREAD = "waits to join a thread"
    EXIT = "waits at exit"
    PROCESS = "waits for the end of a process"


_JOINS = (Wait.EXIT, Wait.THREAD)
_ADVICE = {
    Clue.FULL_QUEUE: "Let the producer stop when the consumer does: put with a timeout and look "
    "at a stop event, or set that event and empty the queue before the join.",
    Clue.COLLECTIVE: "The ranks have not made the same collective calls. If one ran out of batches "
    "first (the cause is inferred), give every rank the same number of batches: use a "
    "distributed sampler, or drop or pad the remainder.",
    Clue.LOCKED_WORKER: "A fork copies a lock as it is, held or not, and copies no other thread "
    "(the cause is inferred). Make the lock, queue or pool anew in each worker, with "
    "os.register_at_fork or a worker_init_fn, or start the workers with spawn.",
}


def is_in_a_read(stack: Stack) -> bool:
    """Whether the thread is in a subscript, or anywhere in a framework's worker or fetcher."""
    return _is_reading_a_sample(stack) or any(
        f.file.endswith(internals().worker_files) for f in stack.frames
    )


def _is_reading_a_sample(stack: Stack) -> bool:
    return any(
        f.function in _SUBSCRIPTS or f.file.endswith(internals().fetcher_files)
        for f in stack.frames
    )


def is_at_exit(stack: Stack) -> bool:
    exits = {("threading.py", "_shutdown"), ("util.py", "_exit_function")}
    return stack.is_main and bool(exits & _calls(stack))


def is_installed(frame: Frame) -> bool:
    """Whether it is in a package, or in a script that one has installed."""
    is_a_command = frame.file.rpartition("/")[0].endswith("/bin") and not frame.file.endswith(".py")
    return "-packages/" in frame.file or is_a_command


def with_users_code_first(stacks: Sequence[Stack]) -> list[Stack]:
    """Installed packages count as Python's own code, unless the job has no other. Ours is cut."""

    def marked(frame: Frame) -> Frame:
        return replace(frame, owner=Owner.PYTHON) if is_installed(frame) else frame

    theirs = [
        replace(stack, frames=[frame for frame in stack.frames if frame.owner is not Owner.HARNESS])
        for stack in stacks
    ]
    changed = [replace(stack, frames=[*map(marked, stack.frames)]) for stack in theirs]
    return changed if place_of(changed) else theirs


@dataclass(frozen=True)
class StuckJob:
    stacks: Sequence[Stack]
    facts: ProcessFacts
    working_folder: str = ""

    def finding(self, rule: Rule, step: int, message: str) -> Finding:
        stacks = sorted(with_users_code_first(self.stacks), key=self._likelihood)
        clues = self._clues([stack for stack in stacks if self._is_involved(stack)])
        lines = "\n".join(self._who_waits(stacks)) or None
        advice = _ADVICE.get(clues[0]) if clues else None
        found = rule.broken(step, message, "progress", lines, stacks=stacks, advice=advice)
        return found.with_clues(*clues).located(self.working_folder)

    def _clues(self, involved: Sequence[Stack]) -> list[Clue]:
        """`involved` has the likeliest cause first."""
        if not involved or self._is_explained_by_another(involved[0]):
            return []
        waits = [self._wait_of(stack) for stack in involved]
        at_exit = [Clue.AT_EXIT] if Wait.EXIT in waits else []
        if waits[0] is Wait.READ and self._is_a_locked_worker(involved[0]):
            return [Clue.LOCKED_WORKER]
        if waits[0] is Wait.COLLECTIVE:
            return [Clue.COLLECTIVE]
        if waits[0] is Wait.ROOM:
            return [Clue.FULL_QUEUE, *at_exit]
        if Wait.FEEDER in waits:
            return [Clue.UNFLUSHED_QUEUE]
        is_starved = waits[0] in (Wait.ITEM, Wait.BATCH) and self.facts.has_a_dead_child
        return at_exit or ([Clue.DEAD_PRODUCER] if is_starved else [])

    def _is_a_locked_worker(self, stack: Stack) -> bool:
        is_a_fork = (
            self.facts.parents.get(stack.pid) in self._names()
            and stack.pid not in self.facts.spawned
        )
        return stack.pid in self.facts.locked and is_a_fork

    def _is_explained_by_another(self, stack: Stack) -> bool:
        """Whether the thread waits as it would in a correct job, for one that is only slow.

        A full queue is a fault once its consumer waits for the producer's end. A collective is
        one once every other rank is in a collective too, or at its exit, and not all at one place.
        """
        wait = self._wait_of(stack)
        mains = [other for other in self.stacks if other.is_main]
        if wait is Wait.ROOM:
            family = (stack.pid, self.facts.parents.get(stack.pid))
            ends = (*_JOINS, Wait.PROCESS, Wait.FEEDER)
            return not any(main.pid in family and self._wait_of(main) in ends for main in mains)
        if wait is Wait.COLLECTIVE:
            ranks = [main for main in mains if main.pid in self._siblings(stack.pid) and main.place]
            are_waiting = all(self._wait_of(rank) in (wait, Wait.EXIT) for rank in ranks)
            lines = {tuple((f.file, f.line) for f in rank.frames) for rank in [stack, *ranks]}
            return not are_waiting or len(lines) == 1
        return False

    def _names(self) -> dict[int, str]:
        return {stack.pid: stack.process for stack in self.stacks}

    def _is_involved(self, stack: Stack) -> bool:
        """An idle worker, or a library's own thread, waits in every correct job too."""
        is_idle_worker = is_in_a_read(stack) and not _is_reading_a_sample(stack)
        if is_idle_worker and stack.pid not in self.facts.locked:
            return False
        wait = self._wait_of(stack)
        if stack.is_main:
            return stack.place is not None or wait is not Wait.OTHER
        if stack.place is None:
            return False
        # A thread that nobody waits for may only be a background loop.
        is_asleep = stack.ident in self.facts.sleepers or "sleep" in stack.place.source
        awaiting = _JOINS if is_asleep else (*_JOINS, Wait.ITEM, Wait.OTHER)
        return wait not in (Wait.OTHER, Wait.ITEM, Wait.NETWORK) or any(
            other.pid == stack.pid and self._wait_of(other) in awaiting
            for other in self.stacks
            if other.is_main
        )

    def _likelihood(self, stack: Stack) -> tuple[object, ...]:
        order = list(Wait).index(self._wait_of(stack))
        is_explained = self._is_explained_by_another(stack)
        return not self._is_involved(stack), is_explained, order, stack.pid not in self.facts.locked

    def _wait_of(self, stack: Stack) -> Wait:
        calls = _calls(stack)
        functions = {function for _, function in calls}
        for wait, applies in (
            (Wait.FEEDER, ("queues.py", "_finalize_join") in calls),
            (Wait.EXIT, is_at_exit(stack)),
            (Wait.PROCESS, bool({*_JOINS_A_PROCESS, *internals().joins_ranks} & calls)),
            (Wait.THREAD, ("threading.py", "join") in calls),
            (Wait.READ, is_in_a_read(stack)),
            (Wait.ROOM, bool({("queue.py", "put"), ("queues.py", "put")} & calls)),
            (Wait.COLLECTIVE, self._is_in_a_collective(stack)),
            (Wait.BATCH, bool(functions & {"__next__", *internals().takes_a_batch})),
            (Wait.ITEM, bool({("queue.py", "get"), ("queues.py", "get")} & calls)),
            (Wait.FILE, stack.ident in self.facts.on_files),
            (Wait.NETWORK, stack.ident in self.facts.on_sockets),
        ):
            if applies:
                return wait
        return Wait.OTHER

    def _is_in_a_collective(self, stack: Stack) -> bool:
        """The backward pass of a parallel model is one, and is native code."""
        is_in_one = any(
            any(part in frame.file for part in internals().collective_files)
            or any(call in frame.source for call in _COLLECTIVE_CALLS)
            for frame in stack.frames[:6]
        )
        return is_in_one and bool(self._siblings(stack.pid))

    def _siblings(self, pid: int) -> list[int]:
        parent = self.facts.parents.get(pid)
        return [
            name for name in self._names() if name != pid and self.facts.parents.get(name) == parent
        ]

    def _who_waits(self, stacks: Sequence[Stack]) -> Iterator[str]:
        involved = [stack for stack in stacks if self._is_involved(stack)]
        for stack in involved:
            wait = self._wait_of(stack)
            awaited = " and ".join(dict.fromkeys(self._awaited(stack, wait, involved)))
            name = stack.process if stack.is_main else stack.thread
            yield f"{name} {wait.value}" + (f" -> {awaited}" if awaited else "")

    def _awaited(self, stack: Stack, wait: Wait, involved: Sequence[Stack]) -> list[str]:
        """Only who could end the wait can be said, as a lock does not show its holder."""
        names = self._names()
        others = [other for other in involved if other is not stack]
        threads = [f"its {other.name}" for other in others if other.pid == stack.pid]
        children = [
            names[other.pid] for other in others if self.facts.parents.get(other.pid) == stack.pid
        ]
        if wait is Wait.COLLECTIVE:
            return [names[other.pid] for other in others if other.pid in self._siblings(stack.pid)]
        if wait is Wait.READ and stack.pid in self.facts.locked:
            return ["a lock that no thread of its process will release"]
        return {
            Wait.EXIT: threads or children,
            Wait.THREAD: threads,
            Wait.ROOM: threads or [names.get(self.facts.parents.get(stack.pid, 0), "its consumer")],
            Wait.ITEM: threads or children,
            Wait.BATCH: children or threads,
            Wait.PROCESS: children,
        }.get(wait, [])


def _calls(stack: Stack) -> set[tuple[str, str]]:
    return {(frame.file.rpartition("/")[2], frame.function) for frame in stack.frames}
