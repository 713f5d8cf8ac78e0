"""The facts of a finding, as data. A bug's identity comes from these, and never from its text."""

from __future__ import annotations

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
        }
        return Details(**{**data, **typed})
