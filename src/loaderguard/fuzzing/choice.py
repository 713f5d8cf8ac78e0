"""Chooses, among a few scenarios, the one that tries most that is new for what it costs.

A scenario is drawn in a twentieth of the time of its run, and the slowest runs take a hundred
times as long as the cheapest. What is new is counted in pairs of features, as in pairwise testing.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterable

from .. import steps
from ..findings import Result, Verdict
from ..judge.conditions import conditions_at
from ..run.order import expected_cost
from ..scenario import Scenario
from .coverage import epoch_triples


class Chooser:
    def __init__(self) -> None:
        self._run_counts: Counter[object] = Counter()
        self._unprovoked: Counter[object] = Counter()

    def best(self, scenarios: Iterable[Scenario]) -> Scenario | None:
        return max(scenarios, key=self._worth, default=None)

    def learn(self, result: Result) -> None:
        pairs = _pairs(result.scenario)
        self._run_counts.update([*pairs, *epoch_triples(result.scenario)])
        if result.verdict is Verdict.UNSUPPORTED:
            self._unprovoked.update(pairs)

    def _worth(self, scenario: Scenario) -> float:
        pairs = _pairs(scenario)
        # Without the square root, the scenario with most features would always win.
        novelty = math.sqrt(self._novelty(pairs)) + self._novelty(epoch_triples(scenario))
        provokes = min(1 - self._unprovoked[pair] / (self._run_counts[pair] + 1) for pair in pairs)
        return novelty * provokes**2 / expected_cost(scenario)

    def _novelty(self, features: Iterable[object]) -> float:
        return math.fsum(1 / (1 + self._run_counts[feature]) ** 2 for feature in features)


def _pairs(scenario: Scenario) -> list[tuple[str, str]]:
    program, dataset = scenario.program, scenario.dataset
    features = {condition.value for condition in conditions_at(scenario, len(program) - 1)}
    features.update(step.name for step in scenario.steps)
    others = {
        "leak check": scenario.leak_check,
        "hooks": dataset.hooks,
        "open file": dataset.open_file,
        "draws": dataset.draws,
        "epoch numbers": dataset.epoch_aware,
        f"{dataset.kind} dataset": True,
        f"{dataset.error} error": dataset.failing,
        str(program[-1]): isinstance(program[-1], steps.Exit),
    }
    features.update(name for name, is_there in others.items() if is_there)
    return list(itertools.combinations(sorted(features), 2))
