"""Plays variations of a failing scenario, to find its smallest form and what its bug needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from .. import steps
from ..core.conditions import Condition, OptionValue, Role
from ..findings import Kind, Verdict
from ..judge.conditions import Conditions
from ..judge.grouping import Group
from ..judge.occurrences import Occurrence
from ..run.guard import Guard
from ..run.supervisor import Mode
from ..scenario import Scenario
from .shrink import Shrinker
from .variation import without

_NEVER_ADOPTED = (Condition.NO_WORKERS, Condition.FULL_PREFETCH, Condition.SMALL_PREFETCH)
"""Workers make no scenario plainer, and the other two may be all that makes a failure sure."""
_PLAYS_WITHOUT_A_HOLD = 3


@dataclass(frozen=True)
class Script:
    text: str
    shows: bool | None = None
    """Whether it showed the bug. It is None until it has been tried."""


@dataclass(frozen=True)
class Study:
    example: Occurrence
    conditions: Conditions
    """Those that held in every play that showed the bug."""
    needs: Conditions = frozenset()
    """Those without which a play did not show it."""
    inherited: bool = False
    script: Script | None = None
    remarks: tuple[str, ...] = ()
    flag: str | None = None
    """The `--contract` under which it is no failure."""

    @classmethod
    def without_a_play(cls, occurrence: Occurrence) -> "Study":
        return cls(occurrence, occurrence.conditions)


def study(found: Group, guard: Guard, has_time: Callable[[], bool], *, trims: bool) -> Study:
    """Without `trims`, the example has been shrunk already, and stays as it is."""
    plays = _Plays(_steadiest(found), guard)
    own = [each for each in plays.common if isinstance(each, OptionValue)]
    plays.common -= {*_NEVER_ADOPTED, *own} - found.conditions  # The run has shown as much.
    if trims and has_time():
        plays.cut_off_the_rest()
    for name, values in guard.capabilities.varied.items():
        if has_time():
            plays.try_other_values(name, values)
    # A condition that says more goes first, as it may settle those that it implies.
    for condition in sorted(Condition, key=lambda each: (each.role.value, -len(each.implies))):
        if has_time():
            plays.try_without(condition, adopts=trims)
    if trims:
        Shrinker(plays.best.result.scenario, plays.adopts, has_time).trim()
    remarks = () if has_time() else ("There was no time to finish shrinking it.",)
    common = plays.common & found.example.conditions
    return Study(plays.best, common, plays.needs & common, remarks=remarks)


def _steadiest(found: Group) -> Occurrence:
    """What takes several workers may be a race between them, which a held read decides."""
    example = found.example
    alike = (
        e
        for e in found.occurrences
        if (e.symptoms, e.triggers) == (example.symptoms, example.triggers)
    )
    held = [each for each in alike if each.result.scenario.has(steps.Hold)]
    return held[0] if held and Condition.SEVERAL_WORKERS in found.conditions else example


class _Plays:
    def __init__(self, start: Occurrence, guard: Guard) -> None:
        self.best = self._start = start
        self.common = start.conditions
        self.needs: Conditions = frozenset()
        self._guard = guard
        self._verdict = Verdict.FAIL
        """That of the latest play."""

    def cut_off_the_rest(self) -> None:
        scenario = self.best.result.scenario
        if self.best.finding.kind is not Kind.LEAK and steps.Census() in scenario.program:
            uncounted = [each for each in scenario.steps if each != steps.Census()]
            self.adopts(replace(scenario, steps=uncounted, leak_check=False))
        scenario, step = self.best.result.scenario, self.best.finding.step
        if not scenario.leak_check and step < len(scenario.steps):
            self.adopts(replace(scenario, steps=scenario.steps[:step]))

    def try_without(self, condition: Condition, *, adopts: bool) -> None:
        is_implied = any(condition in each.implies for each in self.needs)
        # A spin or an overrun is judged in the wait, so that would seem to be needed.
        is_implied |= condition is Condition.FULL_PREFETCH and self.best.step.name in (
            "fill",
            "pause",
        )
        if condition not in self.common or is_implied:
            return
        if (varied := without(condition, self.best.result.scenario)) is None:
            return
        if self._guard.capabilities.why_unsupported(varied):
            if condition.role is Role.SETTING:  # The target has no other way to be set up.
                self.common -= {condition}
            return
        # One play says little about a matter of timing.
        plays = (self._play(varied) for _ in range(2 if condition.role is Role.TIMING else 1))
        if (found := next(filter(None, plays), None)) is None:
            self.needs |= {condition} if self._verdict is not Verdict.INCONCLUSIVE else set()
        elif adopts and condition not in _NEVER_ADOPTED and self._is_steady(condition, varied):
            self.best = found

    def try_other_values(self, name: str, values: Sequence[str]) -> None:
        scenario = self.best.result.scenario
        condition = OptionValue(f"{name}={scenario.own_options.get(name)}")
        if condition not in self.common:
            return
        others = ({name: each} for each in values if each != scenario.own_options[name])
        varied = (replace(scenario, own_options={**scenario.own_options, **e}) for e in others)
        if not any(map(self._play, varied)) and self._verdict is not Verdict.INCONCLUSIVE:
            self.needs |= {condition}

    def _is_steady(self, without_it: Condition, varied: Scenario) -> bool:
        if without_it is not Condition.SLOW_READ:
            return True
        is_a_race = Condition.SEVERAL_WORKERS in self.needs
        return not is_a_race and all(self._play(varied) for _ in range(_PLAYS_WITHOUT_A_HOLD - 1))

    def adopts(self, scenario: Scenario) -> bool:
        found = self._play(scenario)
        self.best = found or self.best
        return found is not None

    def _play(self, scenario: Scenario) -> Occurrence | None:
        start = self._start
        # A wrong batch or a wait for one cannot show with no step that takes a batch.
        reads = (steps.Next, steps.Finish)
        if (
            isinstance(start.step, reads)
            and not start.has_its_own_place
            and not scenario.has(*reads)
        ):
            return None
        if self._guard.capabilities.why_unsupported(scenario):
            return None  # A play would undo what a pin or the kind of dataset forbids.
        mode = Mode.STOP_AT_FIRST_STALL if start.finding.kind is Kind.SPIN else Mode.FULL
        result = self._guard.judge(scenario, start.result.regression, mode)
        self._verdict = result.verdict
        found = start.again_in(result) if result.verdict is Verdict.FAIL else None
        if found is None or found.finding.kind is not start.finding.kind:
            return None
        self.common &= found.conditions
        return found
