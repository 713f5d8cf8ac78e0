"""How much a bug matters."""

from __future__ import annotations

from .fields import StrEnum


class Severity(StrEnum):
    HIGH = "high"
    MEDIUM = "medium"
    LOW = "low"

    @property
    def rank(self) -> int:
        """The worst has 0."""
        return list(Severity).index(self)

    def reaches(self, threshold: Severity) -> bool:
        return self.rank <= threshold.rank
