"""The baseline entries of format 1, each of which matches one kind of finding in one scenario."""

from collections.abc import Sequence

from ...findings import Finding, Kind, Result, Rule
from ...regression import SWEEP_PREFIX
from ..baseline_entry import FROM_FUZZING, BaselineEntry
from .symptoms import Identity, Symptoms


def entries_for(
    finding: Finding, result: Result, entries: Sequence[BaselineEntry], *, from_file: bool = False
) -> list[BaselineEntry]:
    """The entries that together account for the finding. A saved scenario goes by identity too."""
    is_generated = result.id.startswith((FROM_FUZZING, SWEEP_PREFIX))
    identity = Identity.of(finding, result)
    same = [entry for entry in entries if _identity_of(entry) == identity]
    if same and (from_file or is_generated):
        return same[:1]
    if is_generated:
        return []
    listed = [
        entry
        for entry in entries
        if (entry.scenario, entry.kind) == (result.scenario_id, identity.kind)
    ]
    for entry in listed:
        # Version 0.1.0 wrote one entry, without `what`, for all findings of a kind.
        if not entry.what and any(describes(entry, other, result) for other in result.findings):
            return [entry]
    fitting = [entry for entry in listed if describes(entry, finding, result)]
    known = {symptom for entry in fitting for symptom in entry.what or ()}
    return fitting if Symptoms.of(finding, result).what <= known else []


def describes(entry: BaselineEntry, finding: Finding, result: Result) -> bool:
    """Each of `step`, `place` and `what` that is given narrows what the entry matches."""
    now, place = Symptoms.of(finding, result), _identity_of(entry).place
    if entry.kind is not now.kind or (entry.what and now.what.isdisjoint(entry.what)):
        return False
    if entry.kind is Kind.EXIT_NOISE and place and not entry.what:
        places = [symptom.rpartition(" in ")[2] for symptom in now.what]
        return place in (Identity.of(finding, result).place, *places)
    return now.is_at(entry.step or now.step, place if place or entry.step else now.place)


def _identity_of(entry: BaselineEntry) -> Identity:
    is_renamed = entry.place == "glut"  # Version 0.1.0 called the rule that.
    return Identity(
        entry.kind, entry.step or "", Rule.MEMORY_LIMIT.value if is_renamed else entry.place
    )
