"""What an investigation has learned about a failure."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..judge.conditions import Conditions
from ..judge.occurrences import Occurrence
from ..render.scripts import Plan

VARIATION = "variation"
"""In the place of a regression's name, this marks a failure that shrinking has met."""


@dataclass(frozen=True)
class Study:
    example: Occurrence
    conditions: Conditions
    """The conditions that held in every run that showed the bug."""
    needs: Conditions = frozenset()
    """The conditions without which a run did not show the bug."""
    inherited_from: str | None = None
    """The built-in target underneath that has the bug too."""
    cause: str | None = None
    producer: str | None = None
    """For wrong data, the line of the loader's that hands over a batch."""
    is_flaky: bool = False
    flag: str | None = None
    """The `--contract` under which it is no failure."""
    remarks: tuple[str, ...] = ()
    plans: Sequence[Plan] = ()
    """The forms that its script may take, the preferred one first."""
    script: str | None = None
    script_shows: bool | None = None
    """Whether the script showed the bug. This is None until it has been tried."""
    script_runs: int = 1
    """How many runs of the script it took to show the bug."""
    reproduced: int = 0
    tries: int = 0
    """Runs of the example on the wall clock. Only `fuzz` counts them."""
    others: Sequence[Occurrence] = ()
    """The other failures that were met on the way. They are not confirmed."""

    @classmethod
    def without_a_run(cls, occurrence: Occurrence) -> "Study":
        return cls(occurrence, occurrence.conditions)
