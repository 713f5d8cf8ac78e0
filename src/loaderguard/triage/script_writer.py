"""Writes a bug's script, and tries it before it is offered."""

import threading
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ..core.predicates import Bounded, Measure, Succeeds
from ..findings import Kind
from ..judge.occurrences import Occurrence
from ..render.scripts import NoScriptError, Plan, render_script
from ..run.session import Session
from ..steps import Finish
from ..steps.ordering import repaired
from .inspector import Inspector
from .script_check import script_shows_its_bug


def plans_for(
    example: Occurrence, others: Iterable[Occurrence], session: Session, inspector: Inspector
) -> list[Plan]:
    """The plainest comes first, and then one that keeps closer to the scenario."""
    scenario = session.capabilities.fitted(example.result.scenario)
    dataset, predicate = scenario.dataset, example.finding.predicate
    if isinstance(predicate, Succeeds) and predicate.after_a_signal:
        # A loader may notice the death only when it is read.
        scenario = replace(
            scenario, steps=repaired([*scenario.steps[: example.finding.step], Finish()])
        )
    raised = (form.finding.details.error for form in (example, *others))
    errors = {error.partition(":")[0] for error in raised if error}

    def plan(structure: str, *, alone: bool = False) -> Plan:
        # A subclass may not survive collation, and a dict has the same layout.
        inspected = structure.replace("subclass", "dict")
        inspection = inspector.inspect(session, scenario, inspected, alone=alone)
        shaped = replace(scenario, dataset=replace(dataset, structure=structure))
        return Plan("", example, shaped, session.target, session.capabilities, inspection, errors)

    faithful = plan(dataset.structure)
    has_own_structure = example.result.scenario.dataset.structure != "default"
    plainest = faithful
    compares_texts = isinstance(predicate, Bounded) and predicate.measure is Measure.MIXED_BATCHES
    if not (dataset.needs_text or has_own_structure or compares_texts):
        plainest = plain if (plain := plan("array")).inspection.numbers else faithful
    if scenario.options.batch_size == 1 and example.finding.kind is Kind.WRONG_DATA:
        faithful = plan(dataset.structure, alone=True)
    return [plainest, replace(faithful, is_cautious=True)]


def script_of(plan: Plan, title: str, runs: int) -> str:
    """`runs` is how many it took to show the bug, or 0 if the script has not been tried."""
    notes = {0: "NOTE: it has not been tried.", 1: None}
    note = notes.get(runs, f"NOTE: the bug is a race, and showed in 1 of {runs} runs.")
    return render_script(replace(plan, title=title), note)


def first_that_shows(
    plans: Sequence[Plan], cancelled: threading.Event, rounds: Iterable[int]
) -> tuple[Plan, int]:
    """The plan, and the round in which it showed. This raises NoScriptError if none does."""
    for number in rounds:
        for plan in plans:
            if script_shows_its_bug(plan, cancelled):
                return plan, number
    raise NoScriptError("none that was written showed the bug")
