"""A suspect of a leak is run for longer.

Memory that grows may be a cache that is still filling. And a count that has risen by too little to
blame may be a leak in only some cycles.
"""

import math
from dataclasses import replace

from .. import steps
from ..core.predicates import Steady
from ..findings import Finding, Rule, Verdict
from ..scenario import Scenario
from .checkers.leaks import have_risen
from .history import Counted, History, Resource
from .verdict import Judgement

_CACHE_MIB = 220
"""A cache of 200 MiB in each process is no leak, and the rest is a margin."""
_MOST_ROUNDS = 80
_ROUNDS_FOR_A_RARE_LEAK = 7


def longer_scenario(history: History, findings: list[Finding]) -> Scenario | None:
    """One that repeats the steps between two censuses, until any cache or pool must be full."""
    is_memory = any(map(_is_only_memory, findings))
    if history.scenario.keeps or not (is_memory or (not findings and have_risen(history))):
        return None
    scenario, program = history.scenario, history.program
    *_, first, second, last = history.all(Counted)
    warm_up, apart = 1, _ROUNDS_FOR_A_RARE_LEAK
    if is_memory:
        growth = (last.counts[Resource.MEMORY] - first.counts[Resource.MEMORY]) / 2
        to_fill = math.ceil(_CACHE_MIB * (1 + scenario.options.num_workers) / growth)
        warm_up, apart = min(_MOST_ROUNDS, to_fill), 1
    start = [step for step in program[1 : first.step] if step != steps.Census()]
    cycle = program[first.step + 1 : second.step]
    dataset = scenario.dataset
    if not any(step.starts_epoch for step in cycle):  # Its one epoch has to last that long.
        dataset = replace(dataset, length=min(1_000_000, dataset.length * (warm_up + apart)))
    counted = [*cycle * apart, steps.Census()] * steps.Census.LEAST
    longer = replace(
        scenario, steps=[*start, *cycle * warm_up, *counted], dataset=dataset, leak_check=False
    )
    return None if longer.contradiction() else longer


def after_second_look(history: History, first: Judgement, second: Judgement) -> Judgement:
    """A finding of the first run stands if the longer one went wrong in any way."""
    if not first.findings:
        return _with_rare_leaks(history, first, second)
    if second.verdict is Verdict.FAIL:
        return first
    if others := [finding for finding in first.findings if not _is_only_memory(finding)]:
        return replace(first, findings=others)
    return second


def _with_rare_leaks(history: History, first: Judgement, second: Judgement) -> Judgement:
    """The finding is put at the last census of the scenario as it was written."""
    *_, last = history.all(Counted)
    leaks = [
        replace(finding, step=last.step, predicate=Steady(in_some_cycles=True))
        for finding in second.findings
        if finding.rule is Rule.CENSUS and not _is_only_memory(finding)
    ]
    return Judgement(Verdict.FAIL, leaks) if leaks else first


def _is_only_memory(finding: Finding) -> bool:
    return finding.rule is Rule.CENSUS and finding.details.resources == [Resource.MEMORY]
