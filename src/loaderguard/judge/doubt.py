"""What an audit could not conclude."""

from collections.abc import Iterable
from dataclasses import dataclass

from ..findings import Finding


@dataclass(frozen=True)
class Doubt:
    """No finding, and no pass."""

    reason: str


def findings_in(outcomes: Iterable[Finding | Doubt]) -> list[Finding]:
    return [outcome for outcome in outcomes if isinstance(outcome, Finding)]
