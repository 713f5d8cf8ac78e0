"""Runs variations of a failing scenario, and decides how many runs an answer takes."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from .. import steps
from ..findings import Kind, Verdict
from ..judge.occurrences import Occurrence, occurrences_in
from ..run.session import Session
from ..run.supervisor import Mode
from ..scenario import Scenario

RUNS_TO_RULE_OUT = 2
_RUNS_TO_RULE_OUT_A_FLAKY_FAILURE = 3
_RUNS_TO_BE_SURE = 3
_RUNS_TO_BE_SURE_OF_A_RACE = 6
_SECONDS_TO_CONFIRM = 20.0
_RUNS_FOR_A_RATE, _SECONDS_FOR_A_RATE = 5, 4.0
_MOST_TRIES_OF_A_RACE, _SECONDS_FOR_A_RACE = 15, 10.0

_WAITS = (Kind.HANG, Kind.STALL)
_JUDGED_WITH_THE_EXIT = (Kind.EXIT_NOISE, Kind.ORPHAN, Kind.LEAK, Kind.CRASH)


class Budget:
    def __init__(self, seconds: float = math.inf) -> None:
        self._end = time.monotonic() + seconds

    @property
    def seconds_left(self) -> float:
        return max(0.0, self._end - time.monotonic())

    def has_time(self) -> bool:
        return self.seconds_left > 0

    def half(self) -> "Budget":
        return Budget(self.seconds_left / 2)


@dataclass
class Reproducer:
    """Each question is answered with the failure as it showed, or with None."""

    failure: Occurrence
    session: Session
    budget: Budget = field(default_factory=Budget)
    others: list[Occurrence] = field(default_factory=list)
    """The other failures that its runs have met. They are not confirmed."""
    is_flaky: bool = False
    is_hasty: bool = False
    """Whether the first stall ends a run. That tells a hang from no hang, but is no evidence."""

    def __post_init__(self) -> None:
        self.common = self.failure.conditions
        """The conditions that have held every time that it showed."""
        self.was_inconclusive = False
        """Whether the latest run proved nothing."""

    def shows(self, scenario: Scenario) -> Occurrence | None:
        """One run, unless the failure is known to come and go."""
        return self.ever_shows(scenario) if self.is_flaky else self.run(scenario, self._mode)

    def ever_shows(self, scenario: Scenario) -> Occurrence | None:
        runs = _RUNS_TO_RULE_OUT_A_FLAKY_FAILURE if self.is_flaky else RUNS_TO_RULE_OUT
        return next(filter(None, (self.run(scenario, self._mode) for _ in range(runs))), None)

    def always_shows(self, scenario: Scenario, mode: Mode | None = None) -> Occurrence | None:
        is_a_race = scenario.has(steps.Delay) or self.failure.result.scenario.has(steps.Delay)
        found = None
        for _ in range(_RUNS_TO_BE_SURE_OF_A_RACE if is_a_race else _RUNS_TO_BE_SURE):
            if not (self.budget.has_time() and (found := self.run(scenario, mode or self._mode))):
                return None
        return found

    def run(self, scenario: Scenario, mode: Mode) -> Occurrence | None:
        if not self._could_show_in(scenario):
            return None
        result = self.session.judge(scenario, self.failure.result.regression, mode)
        self.was_inconclusive = result.verdict is Verdict.INCONCLUSIVE
        if result.verdict is not Verdict.FAIL:
            return None
        # Only the first finding counts as another failure, as a later one may be its consequence.
        first = occurrences_in([result])[0]
        if self.failure.keys[0] not in first.keys:
            self.others.append(first)
        found = self.failure.again_in(result)
        if found is None or not self._is_the_same_kind(found):
            return None
        self.common &= found.conditions
        return found

    def _could_show_in(self, scenario: Scenario) -> bool:
        """A wrong batch, or a wait for one, cannot show with no step that takes a batch."""
        reads = (steps.Next, steps.Finish)
        needs_a_read = isinstance(self.failure.step, reads) and not self.failure.has_its_own_place
        if needs_a_read and not scenario.has(*reads):
            return False
        # A run would undo what a pin or the kind of dataset forbids.
        return not self.session.capabilities.why_unsupported(scenario)

    def _is_the_same_kind(self, found: Occurrence) -> bool:
        kinds = {found.finding.kind, self.failure.finding.kind}
        return len(kinds) == 1 or (self.is_hasty and kinds <= set(_WAITS))

    @property
    def _mode(self) -> Mode:
        """The interpreter's teardown is cut short only for a failure that shows before it."""
        finding, program = self.failure.finding, self.failure.result.scenario.program
        if finding.kind is Kind.SPIN:
            return Mode.STOP_AT_FIRST_STALL
        if finding.kind in _JUDGED_WITH_THE_EXIT or finding.step >= len(program) - 1:
            return Mode.FULL
        if self.is_hasty and finding.kind in _WAITS:
            return Mode.STOP_AT_FIRST_STALL
        return Mode.SHORT_EXIT


def tries_of_a_race() -> Iterator[int]:
    """Counts from 1. A rare race needs many tries, which it gets as long as they are quick."""
    budget = Budget(_SECONDS_FOR_A_RACE)
    for number in range(1, _MOST_TRIES_OF_A_RACE + 1):
        if number <= _RUNS_TO_RULE_OUT_A_FLAKY_FAILURE or budget.has_time():
            yield number


def repeat_to_confirm(shows: Callable[[], object], *, wants_a_rate: bool) -> tuple[int, int]:
    """How often the failure showed, and in how many runs.

    A true failure may come and go, so one run does not clear it. For a rate, the runs go on after
    it has shown, as long as they are quick.
    """
    shown = runs = 0
    to_confirm, for_a_rate = Budget(_SECONDS_TO_CONFIRM), Budget(_SECONDS_FOR_A_RATE)
    while True:
        shown, runs = shown + bool(shows()), runs + 1
        is_open = not shown and runs < _RUNS_TO_RULE_OUT_A_FLAKY_FAILURE and to_confirm.has_time()
        is_counting = wants_a_rate and runs < _RUNS_FOR_A_RATE and for_a_rate.has_time()
        if not (is_open or is_counting):
            return shown, runs
