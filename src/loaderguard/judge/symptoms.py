"""What went wrong in a finding, and where, without line numbers, pids and the like.

The baseline entries of format 1 use this to tell a finding that they know from a changed one of the
same kind in the same scenario.
"""

import re
from dataclasses import dataclass
from typing import Self

from ..findings import Finding, Kind, Result, Rule
from .history import Resource
from .identity import Identity

_INCIDENTAL = re.compile(
    r"""0x[0-9a-f]+|\d+(?:[, ]+\d+)*|'[^']*'|"[^"]*"|\S*/\S*|\[.*?\]|\{.*?\}"""
)
_SIDE_EFFECTS = {
    Resource.MEMORY.value,
    "in some cycles",
    Resource.ITERATORS.value,
    Resource.SHARED_FILES.value,
}
"""These grow along with leaked workers, by amounts that are sometimes too small to count."""
_NOTICED_ANYWHERE = (Rule.DIES_OF_SIGTERM, Rule.NO_RECOVERY, Rule.MEMORY_LIMIT)
"""A dead worker may be noticed by a signal handler or by a poll, and a limit passed in any step."""
BUSY = "busy"
DEATH_OF = "death of the thread that ran "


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
        step_varies = finding.kind is Kind.EXIT_NOISE or finding.rule in _NOTICED_ANYWHERE
        place_varies = step_varies or BUSY in finding.about or finding.rule is Rule.ENDLESS_READING
        return cls(
            finding.kind,
            None if step_varies else identity.step,
            None if place_varies else identity.place or "",
            frozenset(_what(finding)),
        )

    def is_at(self, step: str | None, place: str | None) -> bool:
        return self.step in (None, step) and self.place in (None, place or "")


def _what(finding: Finding) -> list[str]:
    rule = finding.rule
    if rule is None:  # Reports of version 0.1.0 name few rules.
        return []
    if rule in (Rule.DEADLOCK, Rule.DEADLINE):  # The kernel decides which of the two shows.
        return ["no progress"]
    if rule is Rule.TRACEBACK:
        return finding.about
    if rule is Rule.CENSUS:
        return [each for each in finding.about if each not in _SIDE_EFFECTS] or finding.about
    if rule is Rule.DRAWS:
        return [f"draws of {each}" for each in finding.about]
    if rule is Rule.EXIT_STATUS:
        return [finding.message]
    if finding.kind is Kind.WRONG_ERROR and finding.stacks and rule not in _NOTICED_ANYWHERE:
        return [f"{rule}: {without_incidentals(finding.received or '')}"]
    return [rule.value]


def without_incidentals(text: str, words: int = 8) -> str:
    """The first few words of a message, less its numbers, paths and quoted values."""
    kept = _INCIDENTAL.sub("", text.partition("\n")[0][:500]).split()
    return ascii(" ".join(kept[:words]))[1:-1]
