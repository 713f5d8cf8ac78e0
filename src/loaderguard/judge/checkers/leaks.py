"""A leak is growth from every census to the next. What is made once and kept is not one."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

from ...findings import Finding, Rule
from ...steps import Census
from ...subject.events import WorkerDied
from ..history import Counted, History, Observation, Resource, Signalled, StillGrowing

_LEAST_GROWTH = 2
_LEAST_MIB = 10
_HAVE_STACKS = {Resource.THREADS, Resource.PROCESSES, Resource.TASKS}


def growing(history: History, *more: Mapping[Resource, int]) -> list[Resource]:
    """What has grown at every census so far, and at `more` after them."""
    censuses: Sequence[Mapping[Resource, int]] = [*(c.counts for c in history.all(Counted)), *more]
    if len(censuses) < Census.LEAST:
        return []
    pairs = list(itertools.pairwise(censuses))
    least = {name: _LEAST_MIB if name is Resource.MEMORY else _LEAST_GROWTH for name in censuses[0]}
    if history.scenario.keeps and not history.scenario.leak_check:
        least.pop(Resource.MEMORY, None)  # The batches that the consumer keeps take memory.
    return [name for name in least if all(b[name] - a[name] >= least[name] for a, b in pairs)]


def check_growth(history: History) -> Iterator[Finding]:
    censuses = list(history.all(Counted))
    if len(censuses) < history.program.count(Census()) or not (names := growing(history)):
        return
    series = (f"{name}: {', '.join(str(c.counts[name]) for c in censuses)}" for name in names)
    stacks = [stack for each in history.all(StillGrowing) for stack in each.stacks]
    yield Rule.CENSUS.broken(
        censuses[-1].step,
        f"{' and '.join(names)} pile up",
        "no growth from census to census",
        "; ".join(series),
        # Stacks show where leaked workers are stuck. They say nothing of memory or descriptors.
        stacks=stacks if _HAVE_STACKS & set(names) else [],
        about=[name.value for name in names],
    )


def check_shared_memory(history: History) -> Iterator[Finding]:
    """This counts only if all was dropped and collected. A killed process cannot tidy up."""
    ended_well = history.status is not None and history.status >= 0
    had_its_chance = history.scenario.leak_check and not history.has(
        WorkerDied, Signalled, Observation
    )
    if ended_well and had_its_chance and history.left_in_shared_memory:
        yield Rule.SHARED_MEMORY.broken(
            history.last_step,
            "shared-memory files outlived the program",
            "none left in /dev/shm",
            ", ".join(history.left_in_shared_memory[:3]),
        )
