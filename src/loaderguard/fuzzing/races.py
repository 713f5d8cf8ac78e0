"""Chooses where to preempt a thread, from the lines that a profiled play ran."""

import random
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from .. import steps
from ..findings import Finding
from ..judge.history import History
from ..scenario import Dataset, Scenario
from ..steps.ordering import repaired
from ..subject.events import LineRan, Started
from ..triage.shrink import with_fills

_TRIES_PER_PROFILE = 10
_LONGEST_BASE = 6
_PROFILES_BEFORE_GIVING_UP = 30
_LINES_BEFORE_BLOCKING = 6
_DEPTHS = (1, 1, 1, 2, 3)
"""How many threads one play preempts. Most known races need one, and nearly all at most three."""
_SLOW_STEPS = (
    steps.Fill,
    steps.Pause,
    steps.KillWorker,
    steps.Signal,
    steps.Hold,
    steps.Release,
    steps.Fork,
)


@dataclass(frozen=True)
class _Candidate:
    delay: steps.Delay
    position: int
    """Where in the steps it goes."""
    context: tuple[object, ...]
    is_before_blocking: bool
    """Whether it is among the last lines that a background thread ran before it had to wait."""
    is_before_a_stop: bool

    def applied_to(self, scenario: Scenario) -> Scenario:
        before, after = scenario.steps[: self.position], scenario.steps[self.position :]
        return replace(scenario, steps=[*before, self.delay, *after])


class RaceExplorer:
    """Up to three delays in a play. It prefers a line, in a context, that it has tried least."""

    def __init__(self, chance: random.Random) -> None:
        self._chance = chance
        self._tried: Counter[object] = Counter()
        self._profiles = 0

    @property
    def has_threads(self) -> bool:
        """False once it is clear that the target's code runs on one thread only."""
        return bool(self._tried) or self._profiles < _PROFILES_BEFORE_GIVING_UP

    def base_from(self, scenario: Scenario) -> Scenario:
        """A short and quick form of the scenario, since it is played a dozen times."""
        dataset, options = scenario.dataset, scenario.options
        listed = [step for step in scenario.steps if not isinstance(step, _SLOW_STEPS)][
            :_LONGEST_BASE
        ]
        if self._chance.random() < 0.2:  # A collection needs garbage, and a thread that goes on.
            listed = [replace(e, cycle=True) if isinstance(e, steps.Break) else e for e in listed]
            listed = repaired([*listed, steps.Break(cycle=True), steps.Iter(), steps.Next()])
        # Sometimes a short dataset keeps its faults.
        if self._chance.random() < 0.7 or dataset.length > 200:
            dataset = Dataset(20 * options.batch_size, dataset.kind)
        # With the waits, a thread is caught just before it blocks. Without, it is caught at work.
        if self._chance.random() < 0.8:
            listed = with_fills(listed)
        return Scenario(
            scenario.name, listed, replace(options, multiprocessing_context="default"), dataset
        )

    def variations(self, scenario: Scenario, profile: History) -> Iterator[Scenario]:
        self._profiles += 1
        candidates = list(_candidates(profile))
        for _ in range(min(_TRIES_PER_PROFILE, len(candidates))):
            varied = scenario
            chosen = [self._least_tried(candidates) for _ in range(self._chance.choice(_DEPTHS))]
            for each in sorted(dict.fromkeys(chosen), key=lambda each: -each.position):
                varied = each.applied_to(varied)
            yield varied

    def _least_tried(self, candidates: list[_Candidate]) -> _Candidate:
        # Half of the choices go to where a thread decides to wait: a wake-up can be lost there.
        waiting = [each for each in candidates if each.is_before_blocking]
        among = waiting if waiting and self._chance.random() < 0.5 else candidates
        weights = [1 / (1 + self._tried[each.context]) ** 2 for each in among]
        chosen = self._chance.choices(among, weights)[0]
        self._tried[chosen.context] += 1
        return chosen


def steadier(
    scenario: Scenario, finding: Finding, profile: Callable[[Scenario], History]
) -> Iterator[Scenario]:
    """Delays that may turn a failure that comes and goes into a sure one, the likeliest first.

    The surest catches a thread that was idle, and that one more batch has woken. The line that
    first showed the failure is often only next to the real window.
    """
    delays = [step for step in scenario.steps if isinstance(step, steps.Delay)]
    functions = {each.function for each in delays}
    functions.update(stack.place.function for stack in finding.stacks if stack.place)
    listed = [
        step for step in scenario.steps[: finding.step] if step not in (*delays, steps.Fill())
    ]
    ranked = []
    for extra in ([steps.Next()], []):
        base = replace(scenario, steps=with_fills(repaired([*listed[:-1], *extra, *listed[-1:]])))
        ranked += [
            (_promise(each, functions), each.applied_to(base))
            for each in _candidates(profile(base))
        ]
    yield from (option for _, option in sorted(ranked, key=lambda each: each[0], reverse=True))


def _promise(candidate: _Candidate, suspects: set[str]) -> tuple[int, ...]:
    is_suspect = candidate.delay.function in suspects
    return candidate.is_before_blocking, is_suspect + candidate.is_before_a_stop


def _candidates(profile: History) -> Iterator[_Candidate]:
    """Each line that ran between two waits, at its first hit there and at its last."""
    lines = [event for event in profile.all(LineRan) if event.step > 0]
    if not profile.has(Started) or len({(event.pid, event.thread) for event in lines}) < 2:
        return
    program = profile.scenario.program
    waits = [number for number, step in enumerate(program) if isinstance(step, steps.Fill)]
    hits: Counter[tuple[int, int, str, str, int]] = Counter()
    trails: dict[object, deque[object]] = {}
    for event in lines:
        start = max((wait for wait in waits if wait < event.step), default=0)
        key = start, event.pid, event.file, event.function, event.line
        hits[key] += 1
        if profile.is_in_background(event):
            trail = trails.setdefault(
                (start, event.pid, event.thread), deque(maxlen=_LINES_BEFORE_BLOCKING)
            )
            trail.append(key)
    before_blocking = {key for trail in trails.values() for key in trail}
    for key, count in hits.items():
        start, _, file, function, line = key
        end = min((wait for wait in waits if wait > start), default=None)
        following = None if end is None else program[end + 1]
        stops_it = isinstance(following, steps.Break | steps.Reset | steps.Close)
        has_garbage = steps.Break(cycle=True) in program[: end or len(program)]
        for hit in {1, count}:
            is_last = hit == count
            context = file, line, is_last, program[start + 1].name, following and following.name
            yield _Candidate(
                steps.Delay(file, function, line, hit, collects=has_garbage),
                start,
                (*context, has_garbage),
                is_last and key in before_blocking,
                is_last and stops_it,
            )
