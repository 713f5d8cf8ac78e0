"""Did the dataset's `finally` blocks run in the worker processes that a shutdown ended?

A thread that never unwinds is still there, and the census finds it.
"""

from collections import Counter
from collections.abc import Iterator

from ... import steps
from ...core.predicates import Measure, never
from ...findings import Finding, Rule
from ...protocol.events import BlockEntered, BlockLeft, WorkerDied
from ..history import History, Signalled, WorkersAwaited


def check_clean_up(history: History) -> Iterator[Finding]:
    """A block that is left as late as the program's exit has still run."""
    awaited = history.first(WorkersAwaited)
    is_stuck = any(isinstance(step, steps.Hold) and step.stuck for step in history.program)
    if awaited is None or is_stuck or history.has(WorkerDied, Signalled):
        return
    unfinished = open_blocks(history, awaited.step + 1, len(history.program))
    if not unfinished:
        return
    if history.scenario.dataset.has_finally == "read":
        rule, message = Rule.READ_KILLED, "a worker process was ended in the middle of a read"
    else:
        rule, message = Rule.NOT_UNWOUND, "a worker process ended with its stream still open"
    received = f"it never ran in {len(unfinished)} worker process(es)"
    yield rule.broken(
        awaited.step,
        message,
        "the dataset's `finally` block runs",
        received,
        predicate=never(Measure.UNFINISHED_BLOCKS),
    )


def open_blocks(history: History, entered_before: int, left_before: int) -> Counter[int]:
    """How many blocks each worker process had entered and not left, before the given steps."""
    entered = Counter(
        event.pid
        for event in history.all(BlockEntered)
        if history.is_in_a_child(event) and event.step < entered_before
    )
    left = Counter(event.pid for event in history.all(BlockLeft) if event.step < left_before)
    return entered - left
