"""Finds the documented bug that one of a target's is, or looks like."""

import math
from collections.abc import Iterable, Mapping

from .. import steps
from ..findings import Verdict
from ..regression import Regression, Sign
from .grouping import Group

_SHARED = 1e-3


def resembled(
    group: Group, regressions: Iterable[Regression], verdicts: Mapping[str, Verdict] | None = None
) -> Regression | None:
    """The one with the most specific sign that fits, and then with the most scenarios failed.

    `verdicts` are those of the run. If a regression was played as far as the target allows, and
    none of its scenarios shows the bug, it is not that bug.
    """
    example, scenarios = group.example, {each.result.scenario_id for each in group.occurrences}
    rules = {each.finding.rule for each in group.occurrences}
    reached = {type(each.step) for each in group.occurrences}
    if example.has_its_own_place:  # A generator also shuts down inside `next()`.
        reached = reached - {steps.Next, steps.Finish} or {steps.Break}

    def fits(sign: Sign) -> bool:
        is_there = not sign.steps or reached <= set(sign.steps)
        return is_there and bool(rules & set(sign.rules)) and set(sign.needs) <= group.conditions

    ranked: list[tuple[tuple[float, ...], Regression]] = []
    for regression in regressions:
        ids = regression.ids
        own = [each for each in ids if each not in regression.shares]
        # Among equal signs, the regression whose own scenarios fail comes before one that shares.
        failed = len(scenarios.intersection(own)) / max(1, len(own))
        failed = failed or _SHARED * (not scenarios.isdisjoint(regression.shares))
        if failed and regression.link and not regression.signs:  # A user's own need have no sign.
            ranked.append(((math.inf, 0.0, failed), regression))
        elif failed or not _was_played(ids, verdicts or {}):
            ranked += [
                ((len(sign.needs), -(len(sign.steps) or math.inf), failed), regression)
                for sign in filter(fits, regression.signs)
            ]
    return max(ranked, key=lambda each: each[0])[1] if ranked else None


def _was_played(ids: Iterable[str], verdicts: Mapping[str, Verdict]) -> bool:
    found = {verdicts.get(each, Verdict.INCONCLUSIVE) for each in ids} - {Verdict.UNSUPPORTED}
    return bool(found) and Verdict.INCONCLUSIVE not in found
