"""Finds the smallest form of a failure, and the conditions that it needs."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from .. import steps
from ..core.conditions import Condition, OptionValue, Role
from ..findings import Kind
from ..judge.conditions import Conditions, with_equivalents, with_role
from ..judge.grouping import Group
from ..judge.history import History
from ..judge.occurrences import Occurrence
from ..run.session import Session
from ..run.supervisor import Mode
from ..scenario import Scenario
from .delays import steadier
from .reproducer import Budget, Reproducer
from .shrink import Shrinker
from .study import Study
from .variation import without

_NEVER_ADOPTED = (Condition.NO_WORKERS, Condition.FULL_PREFETCH, Condition.SMALL_PREFETCH)
"""Workers make no scenario plainer, and the other two may be all that makes a failure sure."""
_QUICK_SECONDS = 3.0
_MOST_DELAYS_TO_TRY = 30


def identify(failure: Occurrence, session: Session) -> Study:
    """Finds the triggers that a failure needs. Its id comes from those, so this has no budget."""
    return _identify(Reproducer(failure, session))


def _identify(reproducer: Reproducer) -> Study:
    variations = _Variations(reproducer)
    if reproducer.budget.has_time():
        variations.cut_off_the_rest()
    variations.try_without_each(Role.TRIGGER)
    common, best = reproducer.common, variations.best
    needs, others = variations.needs & common, reproducer.others
    return Study(best, common, needs, is_flaky=reproducer.is_flaky, others=others)


def minimise_drawn(found: Group, session: Session, budget: Budget) -> Study:
    """A drawn scenario is mostly noise, so it is first shrunk hard. A regression is small."""
    reproducer = _without_the_noise(Reproducer(steadiest(found), session, budget))
    return minimise(Group([reproducer.failure]), _identify(reproducer), session, budget)


def minimise(found: Group, identified: Study, session: Session, budget: Budget) -> Study:
    """Goes on from `identify`, to the settings and the steps that the failure needs."""
    met, is_flaky = list(identified.others), identified.is_flaky
    reproducer = Reproducer(identified.example, session, budget, met, is_flaky)
    reproducer.common &= identified.conditions
    own = [condition for condition in reproducer.common if isinstance(condition, OptionValue)]
    reproducer.common -= {*_NEVER_ADOPTED, *own} - found.conditions  # The run has shown as much.
    variations = _Variations(reproducer, identified.needs)
    for name, values in session.capabilities.varied.items():
        if budget.has_time():
            variations.try_other_values(name, values)
    variations.try_without_each(Role.SETTING, Role.TIMING)
    best = Shrinker(variations.best, reproducer).trim()
    remarks = [] if budget.has_time() else ["There was no time to finish shrinking it."]
    if is_flaky := reproducer.is_flaky:
        remarks.append("It comes and goes, so what it needs is only a hint.")
    # The triggers stay as they were identified, so that the id does not depend on the budget.
    triggers = with_role(identified.conditions, Role.TRIGGER)
    common = (reproducer.common | triggers) & found.example.conditions
    others = [other for other in reproducer.others if not _may_be_the_same(other, best, common)]
    needs = variations.needs & common
    return Study(best, common, needs, is_flaky=is_flaky, remarks=tuple(remarks), others=others)


def steadiest(found: Group) -> Occurrence:
    """What takes several workers may be a race between them, which a held read decides."""
    example = found.example
    held = [
        other
        for other in found.occurrences
        if (other.symptoms, other.triggers) == (example.symptoms, example.triggers)
        and other.result.scenario.has(steps.Hold)
    ]
    return held[0] if held and Condition.SEVERAL_WORKERS in found.conditions else example


def _may_be_the_same(other: Occurrence, bug: Occurrence, conditions: Conditions) -> bool:
    """Where a bug's conditions hold, the sizes and steps decide which form of its kind it takes."""
    needed = with_role(conditions, Role.TRIGGER, Role.SETTING)
    return other.finding.kind is bug.finding.kind and needed <= with_equivalents(other.conditions)


def _without_the_noise(reproducer: Reproducer) -> Reproducer:
    """Returns a reproducer of the shrunk failure. Each stage leaves half of the time."""
    shrunk = _shrunk(reproducer)
    if not shrunk.is_flaky and shrunk.always_shows(shrunk.failure.result.scenario):
        return shrunk
    steady = _steadied(shrunk)
    return _shrunk(steady) if steady else shrunk


def _shrunk(reproducer: Reproducer) -> Reproducer:
    hasty = replace(reproducer, budget=reproducer.budget.half(), is_hasty=True)
    smallest = Shrinker(reproducer.failure, hasty).shrink()
    reproducer = replace(reproducer, is_flaky=hasty.is_flaky)
    if smallest is reproducer.failure:
        return reproducer
    evidence = reproducer.ever_shows(smallest.result.scenario)
    return replace(reproducer, failure=evidence or reproducer.failure)


def _steadied(reproducer: Reproducer) -> Reproducer | None:
    """A reproducer of the same failure, with a delay that makes it show every time."""
    failure, hasty = reproducer.failure, replace(reproducer, is_hasty=True)
    hasty.budget = reproducer.budget.half()

    def profile(scenario: Scenario) -> History:
        return reproducer.session.run(scenario, failure.result.regression, Mode.RECORD_LINES)[1]

    delayed = steadier(failure.result.scenario, failure.finding, profile)
    for scenario in itertools.islice(
        delayed, _MOST_DELAYS_TO_TRY if hasty.budget.has_time() else 0
    ):
        if hasty.always_shows(scenario) and (evidence := reproducer.shows(scenario)):
            return replace(reproducer, failure=evidence, is_flaky=False)
    return None


class _Variations:
    def __init__(self, reproducer: Reproducer, needs: Conditions = frozenset()) -> None:
        self.best = reproducer.failure
        self.needs = needs
        self._reproducer = reproducer

    def cut_off_the_rest(self) -> None:
        scenario = self.best.result.scenario
        if self.best.finding.kind is not Kind.LEAK and steps.Census() in scenario.program:
            uncounted = [step for step in scenario.steps if step != steps.Census()]
            self._adopt_if_it_shows(replace(scenario, steps=uncounted, leak_check=False))
        scenario, step = self.best.result.scenario, self.best.finding.step
        if not scenario.leak_check and step < len(scenario.steps):
            self._adopt_if_it_shows(replace(scenario, steps=scenario.steps[:step]))

    def try_without_each(self, *roles: Role) -> None:
        # A condition that says more goes first, as it may settle those that it implies.
        for condition in sorted(Condition, key=lambda one: (one.role.value, -len(one.implies))):
            if condition.role in roles and self._reproducer.budget.has_time():
                self._try_without(condition)

    def _try_without(self, condition: Condition) -> None:
        reproducer = self._reproducer
        is_implied = any(condition in needed.implies for needed in self.needs)
        # A spin or an overrun is judged in the wait, so that would seem to be needed.
        is_in_a_wait = self.best.step.name in ("fill", "pause")
        is_implied |= condition is Condition.FULL_PREFETCH and is_in_a_wait
        if condition not in reproducer.common or is_implied:
            return
        if (varied := without(condition, self.best.result.scenario)) is None:
            return
        if reproducer.session.capabilities.why_unsupported(varied):
            if condition.role is Role.SETTING:  # The target has no other way to be set up.
                reproducer.common -= {condition}
            return
        # One run says little about a matter of timing.
        shows = reproducer.ever_shows if condition.role is Role.TIMING else reproducer.shows
        if (found := shows(varied)) is None and condition.role is Role.TRIGGER:
            self._look_again_without(condition, varied)
        elif found is None:
            self._note_that_it_needs(condition)
        elif condition not in _NEVER_ADOPTED and self._is_steady(condition, varied):
            self.best = found

    def _look_again_without(self, trigger: Condition, varied: Scenario) -> None:
        """A run that passes says that the trigger is needed only if the failure is steady."""
        reproducer, result = self._reproducer, self.best.result
        if reproducer.was_inconclusive:
            return
        is_worth_a_control = result.scenario.options.num_workers and result.seconds < _QUICK_SECONDS
        if not reproducer.is_flaky and (
            not is_worth_a_control or reproducer.shows(result.scenario)
        ):
            self.needs |= {trigger}
            return
        reproducer.is_flaky = True
        if not reproducer.ever_shows(varied) and reproducer.ever_shows(result.scenario):
            self.needs |= {trigger}

    def try_other_values(self, name: str, values: Sequence[str]) -> None:
        scenario = self.best.result.scenario
        condition = OptionValue(f"{name}={scenario.own_options.get(name)}")
        if condition not in self._reproducer.common:
            return
        varied = (
            replace(scenario, own_options={**scenario.own_options, name: value})
            for value in values
            if value != scenario.own_options[name]
        )
        if not any(map(self._reproducer.shows, varied)):
            self._note_that_it_needs(condition)

    def _note_that_it_needs(self, condition: Condition | OptionValue) -> None:
        if not self._reproducer.was_inconclusive:
            self.needs |= {condition}

    def _is_steady(self, without_it: Condition, varied: Scenario) -> bool:
        """A held read or a delayed line may be all that makes a failure sure."""
        if without_it is Condition.SLOW_READ and Condition.SEVERAL_WORKERS in self.needs:
            return False
        is_at_risk = without_it is Condition.SLOW_READ or self.best.result.scenario.has(steps.Delay)
        return not is_at_risk or bool(self._reproducer.always_shows(varied))

    def _adopt_if_it_shows(self, scenario: Scenario) -> None:
        self.best = self._reproducer.shows(scenario) or self.best
