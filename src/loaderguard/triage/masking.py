"""Finds the scenarios that a bug has kept from their own check, and ways to run them without it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ..core.conditions import Condition, Role
from ..core.options import without_option_values
from ..files.baseline import Baseline
from ..files.bug import Bug
from ..findings import Kind, Result, Rule
from ..judge.conditions import Conditions, conditions_at, with_equivalents, with_role
from ..judge.occurrences import Occurrence, occurrences_in
from ..regression import Regression
from ..run.session import Session
from ..scenario import Scenario
from .variation import without

_END_THE_RUN = (Kind.HANG, Kind.CRASH)
_END_THE_EPOCH = (
    *(Rule.NO_SAMPLE, Rule.DAMAGED, Rule.MIXED, Rule.REPEATED, Rule.OUT_OF_ORDER, Rule.SURPLUS),
    *(Rule.BATCH_SIZE, Rule.SHORT_BATCH, Rule.SHORT_EPOCH, Rule.UNPROVOKED_ERROR),
)
_WHAT_RUNS = {
    *(Condition.NO_WORKERS, Condition.WORKERS, Condition.THREADS, Condition.PERSISTENT),
    *(Condition.SPAWN, Condition.ITERABLE, Condition.PIECES),
}
"""Without one of these, other code of the loader's would be checked in place of the masked."""
_WITHOUT = "without:"


@dataclass(frozen=True)
class Masked:
    result: Result
    bug: Bug
    other_ways: Sequence[Scenario]
    """The scenario without each thing that the bug needs, where it still has its own point."""


def masked_by(
    bugs: Sequence[Bug], baseline: Baseline, regressions: Sequence[Regression]
) -> list[Masked]:
    by_name = {regression.name: regression for regression in regressions}
    entries = {entry.bug: entry for entry in baseline.entries}
    masked: dict[str, Masked] = {}
    for bug in bugs:
        entry = entries.get(bug.id)
        names = [*entry.conditions, *entry.one_of] if entry else [*bug.conditions, *bug.one_of]
        needs = frozenset(condition for condition in Condition if condition in names)
        for found in bug.occurrences:
            result, regression = found.result, by_name.get(found.result.regression)
            if regression and _is_masked(found, needs, regression):
                ways = list(_other_ways(result.scenario, needs, regression))
                masked.setdefault(result.id, Masked(result, bug, ways))
    return list(masked.values())


def look_behind(masked: Masked, session: Session) -> Result | None:
    """The first run of another way that the bug does not mask too."""
    symptoms = {found.keys[0] for found in masked.bug.occurrences}
    for scenario in masked.other_ways:
        result = session.judge(scenario, masked.result.regression)
        is_clear = all(found.keys[0] not in symptoms for found in occurrences_in([result]))
        if result.verdict.was_run and is_clear:
            return result
    return None


def named_in_the_suite(result: Result) -> str:
    """The id of the result, or of the masked one that it was run for."""
    return re.sub(rf"\[{_WITHOUT}[\w-]+\]$|\+{_WITHOUT}[\w-]+(?=\]$)", "", result.id)


def _is_masked(found: Occurrence, needs: Conditions, regression: Regression) -> bool:
    """Later epochs and the exit are judged whatever an epoch held, unless the run has ended."""
    finding, scenario = found.finding, found.result.scenario
    if _WITHOUT in scenario.name:
        return False
    kinds = {rule.kind for sign in regression.signs for rule in sign.rules}
    if not _own_triggers(scenario, needs) and (not kinds or finding.kind in kinds):
        return False
    later = scenario.program[finding.step + 1 :]
    if finding.kind in _END_THE_RUN and finding.rule is not Rule.NATIVE_CRASH:
        return bool(later)
    is_about_data = not kinds or not kinds.isdisjoint((Kind.WRONG_DATA, Kind.WRONG_ERROR))
    is_in_the_last_epoch = not any(step.starts_epoch for step in later)
    return finding.rule in _END_THE_EPOCH and is_about_data and is_in_the_last_epoch


def _own_triggers(scenario: Scenario, needs: Conditions) -> Conditions:
    """What the scenario does to the loader, beyond what the bug needs."""
    explained = {*with_equivalents(needs), *(weak for need in needs for weak in need.implies)}
    if Condition.UNFINISHED in needs:
        explained.add(Condition.NEW_EPOCH)
    last = len(scenario.program) - 1
    return with_role(conditions_at(scenario, last), Role.TRIGGER) - explained


def _other_ways(
    scenario: Scenario, needs: Conditions, regression: Regression
) -> Iterator[Scenario]:
    its_point = {need for sign in regression.signs for need in sign.needs} | _WHAT_RUNS
    for condition in Condition:
        varied = without(condition, scenario) if condition in needs - its_point else None
        if varied and _own_triggers(varied, needs) >= _own_triggers(scenario, needs):
            # Baselines and -k know it by the scenario's own name, as they do an option's values.
            label, name = f"{_WITHOUT}{condition.value}", scenario.name
            has_values = name != without_option_values(name)
            name = f"{name[:-1]}+{label}]" if has_values else f"{name}[{label}]"
            yield replace(varied, name=name)
