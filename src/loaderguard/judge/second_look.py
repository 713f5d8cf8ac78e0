"""Memory that grows may be a cache that is still filling, so a suspect is played for longer."""

import math
from dataclasses import replace

from .. import steps
from ..findings import Finding, Rule, Verdict
from ..scenario import Scenario
from .history import Counted, History, Resource
from .verdict import Judgement

_CACHE_MIB = 220
"""A cache of 200 MiB in each process is no leak, and the rest is a margin."""
_MOST_ROUNDS = 80


def longer_scenario(history: History, findings: list[Finding]) -> Scenario | None:
    """One that first repeats the steps between two censuses until any cache must be full."""
    if history.scenario.keeps or not any(_is_only_memory(each) for each in findings):
        return None
    scenario, program = history.scenario, history.program
    *_, first, second, last = history.all(Counted)
    growth = (last.counts[Resource.MEMORY] - first.counts[Resource.MEMORY]) / 2
    rounds = min(_MOST_ROUNDS, math.ceil(_CACHE_MIB * (1 + scenario.options.num_workers) / growth))
    start = [each for each in program[1 : first.step] if each != steps.Census()]
    cycle = program[first.step + 1 : second.step]
    dataset = scenario.dataset
    if not any(each.starts_epoch for each in cycle):  # Its one epoch has to last that long.
        dataset = replace(dataset, length=min(1_000_000, dataset.length * (rounds + 1)))
    listed = [*start, *cycle * rounds, *[*cycle, steps.Census()] * steps.Census.LEAST]
    longer = replace(scenario, steps=listed, dataset=dataset, leak_check=False)
    return None if longer.contradiction() else longer


def after_second_look(first: Judgement, second: Judgement) -> Judgement:
    """The finding of the first play stands if the longer one went wrong in any way."""
    if second.verdict is Verdict.FAIL:
        return first
    if others := [each for each in first.findings if not _is_only_memory(each)]:
        return replace(first, findings=others)
    return second


def _is_only_memory(finding: Finding) -> bool:
    return finding.rule is Rule.CENSUS and finding.about == [Resource.MEMORY]
