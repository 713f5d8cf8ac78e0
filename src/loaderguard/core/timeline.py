"""What each thread was doing when: the data behind the picture in a report."""

from __future__ import annotations

from dataclasses import dataclass

from .fields import StrEnum

CONSUMER = "consumer"


class MarkType(StrEnum):
    STEP = "step"
    READ = "read"
    BATCH = "batch"
    ERROR = "error"
    HELD = "held"
    STUCK = "stuck"
    SEEN = "seen"


@dataclass(frozen=True)
class Mark:
    lane: str
    what: MarkType
    start: float
    """Seconds from the first step."""
    end: float
    label: str
    step: int
