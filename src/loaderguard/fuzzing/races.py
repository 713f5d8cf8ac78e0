"""Chooses where to preempt a thread, from the lines that a profiled play ran."""

import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from .. import steps
from ..history import History
from ..scenario import Scenario

_TRIES_PER_PROFILE = 12


class RaceExplorer:
    """One preemption for each play. It prefers a line, in a context, that it has tried least."""

    def __init__(self, chance: random.Random) -> None:
        self._chance = chance
        self._tried: Counter[object] = Counter()

    def variations(self, profile: History) -> Iterator[Scenario]:
        scenario = profile.scenario
        candidates = list(_candidates(profile))
        self._chance.shuffle(candidates)
        for _ in range(min(_TRIES_PER_PROFILE, len(candidates))):
            best = min(
                candidates, key=lambda each: (self._tried[each[0]], self._tried[each[0][:3]])
            )
            candidates.remove(best)
            context, position, delay = best
            self._tried.update([context, context[:3]])
            yield replace(
                scenario, steps=[*scenario.steps[:position], delay, *scenario.steps[position:]]
            )


def _candidates(profile: History) -> Iterator[tuple[tuple[object, ...], int, steps.Delay]]:
    """Each line that ran between two waits, at its first hit there and at its last.

    The last is the one before the thread blocks, where a wake-up can be lost.
    """
    lines = list(profile.of_kind("line"))
    if len({(event.pid, event["thread"]) for event in lines}) < 2:
        return
    program = profile.scenario.program
    waits = [number for number, step in enumerate(program) if isinstance(step, steps.Fill)]
    hits = Counter(
        (
            max((wait for wait in waits if wait < event.step), default=0),
            event.pid,
            event["file"],
            event["function"],
            event["line"],
        )
        for event in lines
        if event.step > 0
    )
    for (start, _, file, function, line), count in hits.items():
        end = min((wait for wait in waits if wait > start), default=len(program) - 2)
        around = program[start + 1].name, program[end + 1].name
        for hit in {1, count}:
            yield (file, line, hit == count, *around), start, steps.Delay(file, function, line, hit)
