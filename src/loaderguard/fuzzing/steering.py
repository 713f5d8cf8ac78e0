"""Steers a search away from the failures that it already has."""

import random
from dataclasses import dataclass

from .. import steps
from ..core.conditions import OptionValue
from ..core.fields import non_defaults
from ..findings import Result
from ..judge.conditions import conditions_at
from ..judge.occurrences import Occurrence
from ..scenario import Scenario

_LEAST_CHANCE = 0.03


@dataclass
class _KnownFailure:
    occurrence: Occurrence
    traits: set[object]
    outline: list[str]
    runs: int = 1
    recurrences: int = 1


class Steering:
    """A scenario that contains a known one is skipped as often as such scenarios have failed."""

    def __init__(self, chance: random.Random) -> None:
        self._chance = chance
        self._known: dict[str, _KnownFailure] = {}

    def remember(self, name: str, smallest: Occurrence) -> None:
        scenario = smallest.result.scenario
        # The value of a target's own option counts only if the failure is known to need it.
        unneeded = {
            option for option in _own_options(scenario) if option not in smallest.conditions
        }
        self._known[name] = _KnownFailure(
            smallest, _traits(scenario) - unneeded, _outline(scenario)
        )

    def allows(self, scenario: Scenario) -> bool:
        risk = max((known.recurrences / known.runs for known in self._within(scenario)), default=0)
        return self._chance.random() < max(_LEAST_CHANCE, 1 - risk)

    def learn(self, result: Result) -> None:
        for known in self._within(result.scenario):
            known.runs += 1
            known.recurrences += known.occurrence.again_in(result) is not None

    def _within(self, scenario: Scenario) -> list[_KnownFailure]:
        traits, outline = _traits(scenario), _outline(scenario)
        return [
            known
            for known in self._known.values()
            if known.traits <= traits and _is_subsequence(known.outline, outline)
        ]


def _traits(scenario: Scenario) -> set[object]:
    """A choice counts with its value. A number or a list counts only as being set."""
    settings = {**non_defaults(scenario.options), **non_defaults(scenario.dataset)}
    traits: set[object] = {
        (name, value) if isinstance(value, str) else name for name, value in settings.items()
    }
    if scenario.leak_check:
        traits.add("leak_check")
    return (traits | _own_options(scenario)) - {"length", "batch_size"}


def _own_options(scenario: Scenario) -> set[object]:
    return {
        condition for condition in conditions_at(scenario, 0) if isinstance(condition, OptionValue)
    }


def _outline(scenario: Scenario) -> list[str]:
    def word(step: steps.Step) -> str:
        if isinstance(step, steps.Delay):
            return f"{step.file}:{step.line}"
        return (
            str(step)
            if isinstance(step, steps.Exit)
            else {"finish": "next"}.get(step.name, step.name)
        )

    return [word(step) for step in scenario.steps if not isinstance(step, steps.Fill)]


def _is_subsequence(short: list[str], long: list[str]) -> bool:
    rest = iter(long)
    return all(word in rest for word in short)
