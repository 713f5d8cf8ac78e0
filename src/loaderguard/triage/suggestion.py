"""Finds the contract field, if there is one, under which a bug's scenario is no failure."""

from dataclasses import replace

from ..findings import Verdict
from ..judge.hints import contracts_for
from ..judge.occurrences import Occurrence
from ..run.session import Session
from ..run.supervisor import Mode


def flag_for(occurrence: Occurrence, session: Session) -> str | None:
    capabilities, scenario = session.capabilities, occurrence.result.scenario
    for name, value in contracts_for(occurrence, capabilities.contract):
        if getattr(capabilities.contract, name) == value:
            continue
        changed = replace(capabilities, contract=replace(capabilities.contract, **{name: value}))
        result, _ = session.run_under(changed, scenario, "contract", Mode.FULL)
        is_gone = all(finding.kind is not occurrence.finding.kind for finding in result.findings)
        if is_gone and result.verdict is not Verdict.INCONCLUSIVE:
            return f"--contract {name}={str(value).lower()}"
    return None
