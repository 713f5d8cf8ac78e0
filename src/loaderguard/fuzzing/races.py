"""Chooses where to preempt a thread, from the lines that a profiled run executed."""

import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from .. import steps
from ..judge.history import History
from ..scenario import Dataset, Scenario
from ..steps.ordering import repaired
from ..triage.delays import Candidate, candidates_in
from ..triage.shrink import with_fills

_TRIES_PER_PROFILE = 10
_LONGEST_BASE = 6
_PROFILES_BEFORE_GIVING_UP = 30
_DEPTHS = (1, 1, 1, 2, 3)
"""How many threads one run preempts. Most known races need one, and nearly all at most three."""
_SLOW_STEPS = (
    steps.Fill,
    steps.Pause,
    steps.KillWorker,
    steps.Signal,
    steps.Hold,
    steps.Release,
    steps.Fork,
)


class RaceExplorer:
    """Up to three delays in a run. It prefers a line, in a context, that it has tried least."""

    def __init__(self, chance: random.Random) -> None:
        self._chance = chance
        self._tried: Counter[object] = Counter()
        self._profiles = 0

    @property
    def has_threads(self) -> bool:
        """False once it is clear that the target's code runs on one thread only."""
        return bool(self._tried) or self._profiles < _PROFILES_BEFORE_GIVING_UP

    def base_from(self, scenario: Scenario) -> Scenario:
        """A short and quick form of the scenario, since it is run a dozen times."""
        dataset, options = scenario.dataset, scenario.options
        listed = [step for step in scenario.steps if not isinstance(step, _SLOW_STEPS)][
            :_LONGEST_BASE
        ]
        if self._chance.random() < 0.2:  # A collection needs garbage, and a thread that goes on.
            listed = [
                replace(step, cycle=True) if isinstance(step, steps.Break) else step
                for step in listed
            ]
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
        candidates = list(candidates_in(profile))
        for _ in range(min(_TRIES_PER_PROFILE, len(candidates))):
            varied = scenario
            chosen = [self._least_tried(candidates) for _ in range(self._chance.choice(_DEPTHS))]
            for candidate in sorted(
                dict.fromkeys(chosen), key=lambda candidate: -candidate.position
            ):
                varied = candidate.applied_to(varied)
            yield varied

    def _least_tried(self, candidates: list[Candidate]) -> Candidate:
        # Half of the choices go to where a thread decides to wait: a wake-up can be lost there.
        waiting = [candidate for candidate in candidates if candidate.is_before_blocking]
        among = waiting if waiting and self._chance.random() < 0.5 else candidates
        weights = [1 / (1 + self._tried[candidate.context]) ** 2 for candidate in among]
        chosen = self._chance.choices(among, weights)[0]
        self._tried[chosen.context] += 1
        return chosen
