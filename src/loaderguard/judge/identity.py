"""What the baseline entries of format 1 know a finding by."""

from typing import NamedTuple, Self

from ..findings import Finding, Kind, Result, Rule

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
        if finding.kind is Kind.WRONG_ERROR and finding.stacks and finding.received:
            # One `__next__` raises every error, so the type has to tell them apart.
            place = f"{place} {finding.received.partition(':')[0]}"
        return cls(finding.kind, _SAME_CALL.get(step, step), place)
