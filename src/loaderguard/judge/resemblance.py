"""Finds the documented bug that one of a target's is, or looks like."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from .. import steps
from ..core.conditions import Role
from ..findings import Finding, Verdict
from ..regression import Regression, Sign
from .conditions import Conditions, conditions_at, with_equivalents, with_role
from .grouping import Group

_SHARED = 1e-3


def resembled(
    group: Group, regressions: Iterable[Regression], verdicts: Mapping[str, Verdict] | None = None
) -> Regression | None:
    """The one with the most specific sign that fits, and then with the most scenarios failed.

    `verdicts` are this check's. If a regression was run as far as the target allows, and
    none of its scenarios shows the bug, it is not that bug.
    """
    reached = {type(occurrence.step) for occurrence in group.occurrences}
    if group.example.has_its_own_place:  # A generator also shuts down inside `next()`.
        reached = reached - {steps.Next, steps.Finish} or {steps.Break}
    evidence = _Evidence(
        [occurrence.finding for occurrence in group.occurrences],
        group.conditions,
        reached,
        {occurrence.result.scenario_id for occurrence in group.occurrences},
    )
    return _best_fit(evidence, regressions, verdicts or {})


def resembled_in_a_job(finding: Finding, regressions: Iterable[Regression]) -> Regression | None:
    return _best_fit(_Evidence([finding], frozenset(), set(), set()), regressions, {})


@dataclass(frozen=True)
class _Evidence:
    findings: Sequence[Finding]
    conditions: Conditions
    reached: set[type[steps.Step]]
    scenarios: set[str]
    """A job has none."""

    def fits(self, sign: Sign) -> bool:
        clues = {clue for finding in self.findings for clue in finding.details.clues}
        printed = "".join(finding.output or "" for finding in self.findings)
        return (
            sign.is_for_a_job == (not self.scenarios)
            and any(finding.rule in sign.rules for finding in self.findings)
            and (not sign.steps or self.reached <= set(sign.steps))
            and set(sign.needs) <= self.conditions
            and set(sign.clues) <= clues
            and (sign.printed is None or bool(re.search(sign.printed, printed)))
        )


def _best_fit(
    evidence: _Evidence, regressions: Iterable[Regression], verdicts: Mapping[str, Verdict]
) -> Regression | None:
    ranked: list[tuple[tuple[float, ...], Regression]] = []
    for regression in regressions:
        ids, scenarios = regression.ids, evidence.scenarios
        own = [name for name in ids if name not in regression.shares]
        # Among equal signs, the regression whose own scenarios fail comes before one that shares.
        failed = len(scenarios.intersection(own)) / max(1, len(own))
        failed = failed or (0.0 if scenarios.isdisjoint(regression.shares) else _SHARED)
        if failed and regression.link and not regression.signs:  # A user's own need have no sign.
            ranked.append(((math.inf, failed), regression))
        elif failed or not _was_run(ids, verdicts):
            fitting = [sign for sign in regression.signs if evidence.fits(sign)]
            if fitting and _has_triggers(regression, evidence):
                ranked += [((*_specificity(sign), failed), regression) for sign in fitting]
    return max(ranked, key=lambda entry: entry[0])[1] if ranked else None


def _has_triggers(regression: Regression, evidence: _Evidence) -> bool:
    """A bug that takes a trigger which the regression never pulls is another bug."""
    triggers = with_role(evidence.conditions, Role.TRIGGER)
    return not triggers or any(
        triggers <= with_equivalents(conditions_at(scenario, step))
        for scenario in (*regression.scenarios, *map(regression.scenario, regression.shares))
        for step in range(len(scenario.program))
    )


def _specificity(sign: Sign) -> tuple[float, ...]:
    return bool(sign.printed), len(sign.needs) + len(sign.clues), -(len(sign.steps) or math.inf)


def _was_run(ids: Iterable[str], verdicts: Mapping[str, Verdict]) -> bool:
    found = {verdicts.get(scenario_id, Verdict.INCONCLUSIVE) for scenario_id in ids} - {
        Verdict.UNSUPPORTED
    }
    return bool(found) and Verdict.INCONCLUSIVE not in found
