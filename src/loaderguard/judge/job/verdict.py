"""What stands against a watched job, at any point of its history."""

from collections.abc import Iterator
from dataclasses import replace

from ...core.details import Clue
from ...findings import Finding, Rule
from .. import lifecycle
from ..history import frame_key
from ..observations import Deadlocked, Observation, Outlived, PassedDeadline
from ..tracebacks import Traceback, tracebacks_in
from ..waits import StuckJob, is_at_exit, is_in_a_read, with_users_code_first
from .history import (
    Exited,
    JobHistory,
    Killing,
    LeftSharedMemory,
    MovedAgain,
    OnlySlept,
    PrintedAtExit,
    ToldToEnd,
)

SAVING_SECONDS = 30.0
"""A job that still moves so long after it was told to end is doing more than saving."""
_JOIN = "Stop and join each process before the program ends, or have it end with its parent."
_UNLINK = "Unlink each segment when its work is done, in a finally block or a finalizer."


def judge_job(history: JobHistory) -> list[Finding]:
    if hang := standing_hang(history):
        return [diagnose_hang(hang, history.working_folder)]
    return list(_leftovers(history)) if has_ended_well(history) else []


def has_ended_well(history: JobHistory) -> bool:
    """A job that has failed, or has been told to end, has had no chance to tidy up."""
    return history.status == 0 and not any(isinstance(e, ToldToEnd) for e in history.events)


def standing_hang(history: JobHistory) -> Observation | None:
    """The last time that the job was seen to be stuck, unless it has got over that."""
    hang, told_at = None, None
    for event in history.events:
        # A handler that saves a checkpoint moves the job, and does not show that it was sound.
        is_saving = told_at is not None and event.time - told_at < SAVING_SECONDS
        match event:
            case Deadlocked() | PassedDeadline() | OnlySlept():
                hang = event
            case ToldToEnd():
                told_at = event.time
            case MovedAgain() if not is_saving:
                hang = None
            case Exited(status=status):
                is_proved = isinstance(hang, Deadlocked)
                stands = (is_saving or is_proved) if status else (is_saving and is_proved)
                return hang if status < 0 or stands else None
            case Killing():
                break
    return hang


def may_be_killed(history: JobHistory) -> bool:
    """A job that only sleeps cannot be told from a sound one, and so is never ended."""
    return isinstance(standing_hang(history), Deadlocked | PassedDeadline)


def diagnose_hang(hang: Observation, working_folder: str) -> Finding:
    rule, message = Rule.DEADLINE, f"no progress for {hang.seconds:.0f} s"
    if isinstance(hang, Deadlocked):
        rule, message = Rule.DEADLOCK, "deadlock"
    elif isinstance(hang, OnlySlept):
        message = f"nothing but sleeps for {hang.seconds:.0f} s"
    suffix = " at exit" if any(map(is_at_exit, hang.stacks)) else ""
    return StuckJob(hang.stacks, hang.facts, working_folder).finding(rule, 0, message + suffix)


def _leftovers(history: JobHistory) -> Iterator[Finding]:
    for event in history.events:
        match event:
            case Outlived():
                stacks = sorted(with_users_code_first(event.stacks), key=lambda s: s.place is None)
                orphans = lifecycle.orphans(replace(event, stacks=stacks), history.working_folder)
                yield replace(orphans, advice=_JOIN)
            case PrintedAtExit():
                yield from _tracebacks(event, history.working_folder)
            case LeftSharedMemory(paths=paths):
                yield replace(lifecycle.shared_memory_left(0, paths), advice=_UNLINK)


def _tracebacks(printed: PrintedAtExit, working_folder: str) -> Iterator[Finding]:
    """One that the job catches and logs is its own affair."""
    if not (uncaught := [*filter(_is_pythons_own, tracebacks_in(printed.text))]):
        return
    first = lifecycle.most_telling(uncaught)
    finding = lifecycle.traceback_printed(0, uncaught, lambda *f: printed.frames[frame_key(*f)])
    stacks = with_users_code_first(finding.stacks)
    if "in thread" in first.lines[0] and any(map(is_in_a_read, stacks)):
        finding = finding.with_clues(Clue.LATE_READ)
    message = f"a traceback was printed at exit: {first.error[:100]}"
    yield replace(finding, message=message, stacks=stacks).located(working_folder)


def _is_pythons_own(printed: Traceback) -> bool:
    """A job may log under words like Python's heading, but not from the start of a thread."""
    is_of_a_thread = "Exception in thread" in printed.lines[0] and bool(printed.frames)
    return printed.has_heading and (not is_of_a_thread or bool(printed.frames_of_its_thread))
