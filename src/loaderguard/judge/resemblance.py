"""Finds the documented bug that one of a target's is, or looks like."""

import math
from collections.abc import Container, Iterable

from .. import steps
from ..regression import Regression, Sign
from .grouping import Group


def resembled(
    group: Group, regressions: Iterable[Regression], played: Container[str] = ()
) -> Regression | None:
    """The one with the most specific sign that fits, and then with the most scenarios failed.

    `played` are the ids of the run's scenarios. If all that a regression has are among them, and
    none shows the bug, it is not that bug.
    """
    example, scenarios = group.example, set(group.scenarios)
    rules = {each.finding.rule for each in group.occurrences}
    reached = {type(each.step) for each in group.occurrences}
    if example.has_its_own_place:  # A generator also shuts down inside `next()`.
        reached = reached - {steps.Next, steps.Finish} or {steps.Break}

    def fits(sign: Sign) -> bool:
        is_there = not sign.steps or reached <= set(sign.steps)
        return is_there and bool(rules & set(sign.rules)) and set(sign.needs) <= group.conditions

    ranked: list[tuple[tuple[float, ...], Regression]] = []
    for regression in regressions:
        ids = [f"{regression.name}/{each.name}" for each in regression.scenarios]
        failed = len(scenarios.intersection(ids)) / max(1, len(ids))
        if failed and regression.link and not regression.signs:  # A user's own need have no sign.
            ranked.append(((math.inf, 0.0, failed), regression))
        elif failed or not all(each in played for each in ids):
            ranked += [
                ((len(sign.needs), -(len(sign.steps) or math.inf), failed), regression)
                for sign in filter(fits, regression.signs)
            ]
    return max(ranked, key=lambda each: each[0])[1] if ranked else None
