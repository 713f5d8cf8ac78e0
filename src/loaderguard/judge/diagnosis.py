"""What `audit` and `watch` conclude about a user's own job."""

from collections.abc import Iterable
from dataclasses import dataclass

from ..findings import Finding


@dataclass(frozen=True)
class Diagnosis:
    finding: Finding
    advice: str | None = None
    """The usual mend, where it is more exact than that of the bug that this one resembles."""


@dataclass(frozen=True)
class Doubt:
    """Something that could not be concluded. It is no finding, and no pass."""

    reason: str


def findings_in(outcomes: Iterable[Diagnosis | Doubt]) -> list[Finding]:
    return [each.finding for each in outcomes if isinstance(each, Diagnosis)]
