"""What the baseline entries of format 1 know a finding by: its kind, step, place and `what`."""

from dataclasses import dataclass
from typing import NamedTuple, Self

from ...core.details import Clue
from ...findings import Finding, Kind, Result, Rule
from ...judge.history import Resource
from ...judge.signatures import name_of_ending, without_incidentals

_SAME_CALL = {"finish": "next", "reset": "iter"}
_RULES_WITHOUT_A_PLACE = (
    *(Rule.SURVIVED, Rule.DESCRIPTORS, Rule.FLOOD, Rule.MEMORY_LIMIT, Rule.SHARED_MEMORY),
    *(Rule.DRAWS, Rule.RESHUFFLE, Rule.EPOCH_NUMBER, Rule.RANKS, Rule.OLD_ERROR),
)


class Identity(NamedTuple):
    kind: Kind
    step: str
    place: str | None

    @classmethod
    def of(cls, finding: Finding, result: Result) -> Self:
        step = result.scenario.program[finding.step].name
        # Where a busy, leaked or orphaned thread was caught is chance.
        place = (
            None
            if finding.kind in (Kind.SPIN, Kind.LEAK, Kind.ORPHAN, Kind.OVERRUN)
            else finding.place
        )
        if finding.rule in _RULES_WITHOUT_A_PLACE:
            place = str(finding.rule)
        if finding.details.error:
            # One `__next__` raises every error, so the type has to tell them apart.
            place = f"{place} {finding.details.error.partition(':')[0]}"
        return cls(_kind_of(finding), _SAME_CALL.get(step, step), place)


_SIDE_EFFECTS = {
    Resource.MEMORY.value,
    Resource.ITERATORS.value,
    Resource.SHARED_FILES.value,
}
"""Resources that grow with leaked workers, by amounts that are sometimes too small to count."""
_NOTICED_ANYWHERE = (Rule.DIES_OF_SIGTERM, Rule.NO_RECOVERY, Rule.MEMORY_LIMIT)
"""A dead worker may be noticed by a signal handler or by a poll, and a limit passed in any step."""


@dataclass(frozen=True)
class Symptoms:
    kind: Kind
    step: str | None
    place: str | None
    """Like `step`, it is None where chance decides it."""
    what: frozenset[str]

    @classmethod
    def of(cls, finding: Finding, result: Result) -> Self:
        identity = Identity.of(finding, result)
        # Output is printed by any thread at any time, and `what` has the place of each traceback.
        step_varies = identity.kind is Kind.EXIT_NOISE or finding.rule in _NOTICED_ANYWHERE
        place_varies = (
            step_varies
            or Clue.BUSY in finding.details.clues
            or finding.rule is Rule.ENDLESS_READING
        )
        return cls(
            identity.kind,
            None if step_varies else identity.step,
            None if place_varies else identity.place or "",
            frozenset(_what(finding)),
        )

    def is_at(self, step: str | None, place: str | None) -> bool:
        return self.step in (None, step) and self.place in (None, place or "")


def _kind_of(finding: Finding) -> Kind:
    return Kind.EXIT_NOISE if finding.rule is Rule.NATIVE_CRASH else finding.kind


def _what(finding: Finding) -> list[str]:
    rule, details = finding.rule, finding.details
    if rule in (Rule.DEADLOCK, Rule.DEADLINE):  # The kernel decides which of the two shows.
        return ["no progress"]
    if rule in (Rule.TRACEBACK, Rule.NATIVE_CRASH):
        return [str(printed) for printed in details.printed]
    if rule is Rule.CENSUS:
        return [name for name in details.resources if name not in _SIDE_EFFECTS] or details.words
    if rule is Rule.DRAWS:
        return [f"draws of {details.subject}"]
    if details.exit_status is not None:
        return [name_of_ending(details.exit_status)]
    if details.error is not None and rule not in _NOTICED_ANYWHERE:
        return [f"{rule}: {without_incidentals(details.error)}"]
    return [rule.value] if rule else []
