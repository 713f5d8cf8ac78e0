"""A leak is growth from every census to the next. What is made once and kept is not one."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

from ... import steps
from ...core.predicates import Bounded, Measure, Steady
from ...findings import Finding, Rule
from ...protocol.events import Waiting, WorkerDied
from ..history import Counted, History, Idle, Observation, Resource, Signalled, StillGrowing
from ..lifecycle import shared_memory_left

_LEAST_GROWTH = 2
_LEAST_MIB = 10
_HAVE_STACKS = {Resource.THREADS, Resource.PROCESSES, Resource.TASKS}
_UNSTEADY = {Resource.MEMORY, Resource.ITERATORS}
_TIMES_TOO_MANY = 3
_LEAST_WORKERS = 4
"""With fewer, a manager, a tracker and a fork server would pass for surplus workers."""

_Counts = Mapping[Resource, int]


def growing(history: History, *more: _Counts) -> list[Resource]:
    """What has grown at every census so far, and at `more` after them."""
    censuses = _censuses(history, more)
    pairs = list(itertools.pairwise(censuses))
    return [
        name
        for name in (censuses[0] if censuses else ())
        if all(
            b[name] - a[name] >= (_LEAST_MIB if name is Resource.MEMORY else _LEAST_GROWTH)
            for a, b in pairs
        )
    ]


def have_risen(history: History, *more: _Counts) -> list[Resource]:
    """The resources above their first count, as they are if only some cycles leak."""
    censuses = _censuses(history, more)
    risen = (
        [name for name in censuses[0] if censuses[-1][name] > censuses[0][name]] if censuses else []
    )
    return [name for name in risen if name not in _UNSTEADY or name in growing(history, *more)]


def _censuses(history: History, more: Sequence[_Counts]) -> list[_Counts]:
    """The counts of what the loader is to blame for, or none if too few were taken."""
    scenario, excused = history.scenario, set()
    if (scenario.keeps and not scenario.leak_check) or scenario.has(steps.SetAside):
        excused.add(Resource.MEMORY)
    # They are counted once, so with no collection before that they may only be waiting for one.
    if scenario.has(steps.SetAside) or steps.Collect() not in history.program:
        excused.add(Resource.ITERATORS)
    # A kept object may keep its pipes, and multiprocessing itself loses four to a failed fork.
    if scenario.has(steps.SetAside, steps.FailStart):
        excused.add(Resource.DESCRIPTORS)
    censuses = [*(census.counts for census in history.all(Counted)), *more]
    if len(censuses) < steps.Census.LEAST:
        return []
    # A thread that lingers holds its iterator. If it never ends, the threads show that.
    if len({counts.get(Resource.THREADS) for counts in censuses}) > 1:
        excused.add(Resource.ITERATORS)
    return [{name: n for name, n in counts.items() if name not in excused} for counts in censuses]


def check_growth(history: History) -> Iterator[Finding]:
    censuses = list(history.all(Counted))
    if len(censuses) < history.program.count(steps.Census()) or not (names := growing(history)):
        return
    series = (f"{name}: {', '.join(str(c.counts[name]) for c in censuses)}" for name in names)
    stacks = [stack for event in history.all(StillGrowing) for stack in event.stacks]
    yield Rule.CENSUS.broken(
        censuses[-1].step,
        f"{' and '.join(names)} pile up",
        "no growth from one count to the next",
        "; ".join(series),
        # Stacks show where leaked workers are stuck. They say nothing of memory or descriptors.
        stacks=stacks if _HAVE_STACKS & set(names) else [],
        resources=[name.value for name in names],
        predicate=Steady(),
    )


def check_worker_count(history: History) -> Iterator[Finding]:
    """Only the first epoch counts, as an earlier one's workers may linger."""
    asked, idle = history.scenario.options.num_workers, history.first(Idle)
    if idle is None or asked < _LEAST_WORKERS:
        return
    if sum(step.starts_epoch for step in history.program[: idle.step]) > 1:
        return
    # A loader with worker processes may well have a thread or two for each.
    threads = (event.threads - 1 for event in history.all(Waiting) if event.step == idle.step)
    what, count = Resource.PROCESSES, idle.children
    if not count:
        what, count = Resource.THREADS, next(threads, 0)
    if count >= _TIMES_TOO_MANY * asked:
        message = f"it runs {count} {what} for num_workers={asked}"
        bound = Bounded(measure=Measure.WORKERS, most=_TIMES_TOO_MANY * asked - 1, of=what.value)
        yield Rule.TOO_MANY_WORKERS.broken(
            idle.step, message, resources=[what.value], predicate=bound
        )


def check_shared_memory(history: History) -> Iterator[Finding]:
    """A killed worker cannot tidy up, and nor can a program that is ended as it makes a file."""
    scenario, program = history.scenario, history.program
    is_at_rest = program[-2] == steps.Fill() and scenario.has(steps.Exit)
    has_dropped_all = scenario.leak_check and (history.status or 0) >= 0
    has_ended = history.status is not None and history.last_step == len(program) - 1
    had_its_chance = not history.has(WorkerDied, Signalled, Observation)
    if (
        has_ended
        and had_its_chance
        and (has_dropped_all or is_at_rest)
        and history.left_in_shared_memory
    ):
        yield shared_memory_left(history.last_step, history.left_in_shared_memory)
