"""The facts of a finding, as data. A bug's identity comes from these, and never from its text."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from .fields import StrEnum


class Clue(StrEnum):
    """Evidence that changes no verdict. A clue tells bugs apart, and helps to name them."""

    STALE = "stale"
    """The batch was read for an earlier epoch, and not since."""
    SKIPPED = "skipped"
    """The epoch went on in order to its end, so the expected batch is lost and not late."""
    OVERTAKEN = "overtaken"
    """Later in the epoch came samples that should have come first."""
    MAY_BE_LATE = "may be late"
    """A batch took the error's place, but the epoch did not end without it, so it may be late."""
    ENDED_EARLY = "ended early"
    """The epoch ended before it came to the batch that failed."""
    ONLY_MISSING = "only missing"
    """The ranks lack samples, and have none twice."""
    BUSY = "busy"
    """The threads were mostly running, so that their stacks show a place by chance."""

    # The rest are seen in a user's own job.
    LOCKED_WORKER = "locked-worker"
    COLLECTIVE = "collective"
    FULL_QUEUE = "room"
    DEAD_PRODUCER = "dead-producer"
    """A thread waits for an item, and a child process has died."""
    UNFLUSHED_QUEUE = "feeder"
    AT_EXIT = "exit"
    LATE_READ = "late-read"
    """A thread was still reading a sample as the program exited."""
    UNEQUAL_STEPS = "steps"
    WRONG_SHARES = "shares"
    EMPTY_SECOND_EPOCH = "second-epoch"
    COPY_ON_READ = "copy-on-read"
    AFTER_BREAKS = "breaks"


class HookProblem(StrEnum):
    TOO_SOON = "is called too soon"
    TOO_LATE = "is called too late"
    TOO_SELDOM = "is left out"


@dataclass(frozen=True)
class PrintedError:
    type: str
    place: str | None = None
    """The loader's innermost file and function in its traceback."""

    def __str__(self) -> str:
        return f"{self.type} in {self.place}" if self.place else self.type


@dataclass(frozen=True)
class Extent:
    """How much of an epoch is wrong, in batches for each worker."""

    lost: int
    repeated: int
    of: int

    @staticmethod
    def of_samples(lost: int, repeated: int, total: int, in_a_round: int) -> Extent:
        """`in_a_round` is the number of samples in one batch from each worker."""
        return Extent(*(-(-samples // in_a_round) for samples in (lost, repeated, total)))

    @staticmethod
    def widest(extents: Sequence[Extent]) -> Extent | None:
        """Its `of` is from the longest epoch that was harmed that much."""
        if not extents:
            return None
        most = max(extents, key=lambda extent: (max(extent.lost, extent.repeated), extent.of))
        return Extent(max(e.lost for e in extents), max(e.repeated for e in extents), most.of)

    def exceeds(self, known: Extent) -> bool:
        """Whether it is clearly worse, both as a number of batches and as a share of its epoch."""
        return any(
            ours > 2 * theirs and 2 * ours * known.of > 3 * theirs * self.of
            for ours, theirs in ((self.lost, known.lost), (self.repeated, known.repeated))
        )

    def __str__(self) -> str:
        return f"loses {self.lost} and repeats {self.repeated} of a worker's {self.of} batches"


@dataclass(frozen=True)
class Details:
    clues: list[Clue] = field(default_factory=list)
    subject: str | None = None
    """The generator, hook or attribute that the finding is about."""
    hook_problem: HookProblem | None = None
    resources: list[str] = field(default_factory=list)
    """What piles up or is left, by the names of a resource count."""
    printed: list[PrintedError] = field(default_factory=list)
    error: str | None = None
    """The type and message of what the loader raised."""
    exit_status: int | None = None
    seconds: float | None = None
    """The length of a stall."""
    dead_thread: str | None = None
    """The file and function that a thread ran before it died of an error."""
    extent: Extent | None = None
    """It is known only for an epoch that was read to its end."""

    @property
    def words(self) -> list[str]:
        """A report's `about`."""
        parts = [*self.printed, *self.resources, self.subject, self.hook_problem, *self.clues]
        return [str(part) for part in parts if part]

    @staticmethod
    def from_json(data: dict[str, Any]) -> Details:
        typed = {
            "clues": [Clue(clue) for clue in data["clues"]],
            "hook_problem": data["hook_problem"] and HookProblem(data["hook_problem"]),
            "printed": [PrintedError(**error) for error in data["printed"]],
            "extent": data.get("extent") and Extent(**data["extent"]),
        }
        return Details(**{**data, **typed})
