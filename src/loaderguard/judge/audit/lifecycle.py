"""Did a play hang, raise, leak or print a traceback? The checkers of `check` say most of it."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace

from ... import steps
from ...core.stacks import Stack, place_of
from ...findings import Finding, Rule
from ...protocol.events import LOADING, Event, LoadFailed, Raised, Started
from ...subject.audit.events import Delivered, Described, SampleRead
from .. import history as seen
from ..checkers.ending import check_exit_status, describe_status
from ..checkers.leaks import check_growth
from ..checkers.noise import check_output
from ..checkers.progress import check_observations
from ..doubt import Doubt
from ..history import History, Resource
from ..lifecycle import SHOWN, shared_memory_left
from ..shortage import shortage_in
from ..tracebacks import printed_frames
from ..waits import StuckJob, is_in_a_read, with_users_code_first
from .contents import REOPEN, shared_by
from .play import Play

_SLOWER_BY = 5
"""A wait is a hang only if it is so many times the longest that was seen to end."""


def check_lifecycle(play: Play, control: Play | None) -> Iterator[Finding | Doubt]:
    """`control` is a play that went well, if there has been one."""
    history = play.history
    if gave_up := history.first(seen.GaveUp):
        yield Doubt(gave_up.reason)
        return
    if not play.went_well and (shortage := shortage_in(history)):
        yield Doubt(shortage)
        return
    for each in history.all(seen.Observation):
        if isinstance(each, seen.Deadlocked | seen.PassedDeadline):
            yield _hang(play, each, control)
        elif isinstance(each, seen.PassedOutputLimit):
            yield Doubt(f"the play was stopped, as it had printed {each.mib} MiB")
    if play.error:
        yield _error(play, play.error, control)
        return
    others = [*check_exit_status(history), *check_output(history), *_leaks(history)]
    others += (each for each in check_observations(history) if each.rule is Rule.ORPHAN)
    for finding in others:
        message = f"{finding.message} ({when(history, finding.step)}, {play.label})"
        stacks = with_users_code_first(finding.stacks)
        stacks.sort(key=lambda stack: stack.place is None)
        yield replace(finding, message=message, stacks=stacks)


def when(history: History, step: int) -> str:
    if step == LOADING:
        return "in the import"
    now = history.program[step]
    if isinstance(now, steps.Build | steps.Break | steps.Close | steps.Exit):
        words = {"build": "in the build", "break": "on break", "close": "on close"}
        return words.get(now.name, "at exit")
    if isinstance(now, steps.Census):
        return "from break to break"
    is_first = sum(each.starts_epoch for each in history.program[: step + 1]) <= 1
    return "in the first epoch" if is_first else "in a later epoch"


def _hang(play: Play, stuck: seen.Observation, control: Play | None) -> Finding | Doubt:
    history = play.history
    started = history.first(Started)
    parents = {
        each.pid: started.pid for each in stuck.stacks if started and each.pid != started.pid
    }
    job = StuckJob(stuck.stacks, replace(stuck.facts, parents=parents), history.working_folder)
    where = f"{when(history, stuck.step)}, {play.label}"
    if isinstance(stuck, seen.Deadlocked):
        return job.finding(Rule.DEADLOCK, stuck.step, f"deadlock {where}")
    message = f"no progress for {stuck.seconds:.0f} s {where}"
    found = job.finding(Rule.DEADLINE, stuck.step, message)
    if _may_be_slow(history, stuck, control):
        return Doubt(f"{found.message}. If that is only slow, raise --hang-after")
    return found


def _may_be_slow(history: History, stuck: seen.Observation, control: Play | None) -> bool:
    if stuck.step <= 0:
        return True
    has_worker_init = any(each.has_worker_init for each in history.all(Described))
    if has_worker_init and not history.has(SampleRead):  # The control never ran that function.
        return True
    is_reading = not history.has(Delivered) or any(map(is_in_a_read, stuck.stacks))
    if control is None and is_reading and not history.program[stuck.step].shuts_down:
        return True
    events = (history if control is None else control.history).events
    times = [each.time for each in events if 0 < each.step <= stuck.step and each is not stuck]
    longest = max((b - a for a, b in itertools.pairwise(times)), default=0.0)
    return stuck.seconds < _SLOWER_BY * longest


def _error(play: Play, error: Raised, control: Play | None) -> Finding | Doubt:
    history = play.history
    stacks = _stacks_of(history, error)
    summary = f"{error.type} is raised {when(history, error.step)}, {play.label}"
    output = error.full_text[-SHOWN:].strip()
    if play.handles and play.workers:
        message = f"{summary}: they share {shared_by(play)} (the cause is inferred)"
        finding = Rule.DAMAGED.broken(error.step, message, stacks=play.definition(), output=output)
        return replace(finding, advice=REOPEN)
    is_of_a_read = re.search(r" in (__getitems?__|fetch)$", error.full_text, re.MULTILINE)
    if is_of_a_read and control is not None and not _has_read_as_far(control, history):
        cause = _described(history, error)
        return Doubt(f"{summary}, perhaps by a sample that was not read before: {cause}")
    finding = Rule.UNPROVOKED_ERROR.broken(error.step, summary, stacks=stacks, output=output)
    return finding.located(history.working_folder)


def _has_read_as_far(control: Play, history: History) -> bool:
    first = control.epochs[0]
    return first.has_ended or len(first.batches) > sum(1 for _ in history.all(Delivered))


def _leaks(history: History) -> Iterator[Finding]:
    """A dataset may fill a cache, and one that the consumer reads may keep its files open."""
    started = history.first(Started)
    reads_here = any(started and each.pid == started.pid for each in history.all(SampleRead))
    excused = [
        Resource.MEMORY,
        *[Resource.DESCRIPTORS] * (reads_here or not history.has(SampleRead)),
    ]

    def without_excused(event: Event) -> Event:
        if not isinstance(event, seen.Counted):
            return event
        counts = {name: count for name, count in event.counts.items() if name not in excused}
        return seen.Counted(counts).at(step=event.step)

    yield from check_growth(replace(history, events=[*map(without_excused, history.events)]))
    if history.status == 0 and history.left_in_shared_memory and not history.has(seen.Outlived):
        yield shared_memory_left(history.last_step, history.left_in_shared_memory)


def own_failure(play: Play) -> str | None:
    """How the user's code fails by itself, before it could be blamed on workers or a break."""
    history = play.history
    if failed := history.first(LoadFailed):
        if failed.advice:
            return failed.advice
        missing = failed.error.type == "ModuleNotFoundError"
        advice = ". Name an interpreter that has it with --python." * missing
        return f"importing it raised {_described(history, failed.error)}{advice}"
    second_epoch = [at for at, step in enumerate(history.program) if step.starts_epoch][1:2]
    if play.error and play.error.step < min(second_epoch, default=len(history.program)):
        return f"it raised {_described(history, play.error)}, {when(history, play.error.step)}"
    if history.status is not None and not history.has(Delivered, Described):
        last_words = history.printed().strip().splitlines()[-1:]
        return ": ".join([f"it {describe_status(history.status)}", *last_words])
    return None


def _stacks_of(history: History, error: Raised) -> list[Stack]:
    """A loader quotes its worker's traceback in the error, and that has the user's line."""
    quoted = [history.frame(*each) for each in reversed(printed_frames(error.full_text))]
    return with_users_code_first([Stack("raised", [*quoted, *history.stack_of(error).frames])])


def _described(history: History, error: Raised) -> str:
    place = place_of(_stacks_of(history, error))
    where = f" (at {place.seen_from(history.working_folder)})" if place else ""
    return error.message.strip().rpartition("\n")[2] + where
