"""Finds the contract field, if there is one, under which a bug's scenarios are no failure."""

from collections.abc import Sequence
from dataclasses import replace

from .. import steps
from ..findings import Kind, Verdict
from ..judge.capabilities import Capabilities
from ..judge.hints import contracts_for
from ..judge.occurrences import Occurrence
from ..run.session import Session
from ..run.supervisor import Mode
from ..scenario import Scenario

_MOST_SCENARIOS = 5


def flag_for(example: Occurrence, every: Sequence[Occurrence], session: Session) -> str | None:
    """A shrunk scenario stops at the first wrong batch, so whole epochs have to pass as well."""
    capabilities, scenario = session.capabilities, example.result.scenario
    shown_in = {found.result.id: found.result.scenario for found in every}.values()
    others = sorted(shown_in, key=lambda other: not other.has(steps.Finish))[:_MOST_SCENARIOS]
    if isinstance(example.step, steps.Next) and scenario.steps[-1] == example.step:
        scenario = replace(scenario, steps=[*scenario.steps, steps.Finish(example.step.iterator)])
    kinds = {example.finding.kind, Kind.WRONG_DATA, Kind.WRONG_ERROR}
    for name, value in contracts_for(example, capabilities.contract):
        if getattr(capabilities.contract, name) == value:
            continue
        changed = replace(capabilities, contract=replace(capabilities.contract, **{name: value}))
        if all(_is_free_of(kinds, tried, changed, session) for tried in (scenario, *others)):
            return f"--contract {name}={str(value).lower()}"
    return None


def _is_free_of(
    kinds: set[Kind], scenario: Scenario, capabilities: Capabilities, session: Session
) -> bool:
    result, _ = session.run_under(capabilities, scenario, "contract", Mode.FULL)
    is_gone = all(finding.kind not in kinds for finding in result.findings)
    return is_gone and result.verdict is not Verdict.INCONCLUSIVE
