"""The experiments of `audit FILE:NAME`: their budget, their topics, and what one run gave."""

import enum
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ...findings import Finding, Verdict
from ...protocol.experiments import Answer
from .job import Epoch, Job, Loader
from .outcomes import Note, Outcome, Unchecked


@dataclass(frozen=True)
class Limits:
    batches: int = 1000
    seconds: float = 60.0
    hang_after: float = 20.0
    workers: int | None = None
    world_size: int | None = None


@dataclass
class Run:
    workers: int | None
    answers: list[Answer]
    """Each rank's."""
    job: Job | None
    """It is None if no loader was iterated."""
    watched: list[Finding]
    """What `watch` found."""
    status: int | None
    last_words: str = ""
    is_too_slow: bool = False
    """Whether it was given up in a wait that may yet have ended."""

    @property
    def label(self) -> str:
        if self.workers is None:
            return "as it is written"
        return f"with {self.workers or 'no'} worker{'' if self.workers == 1 else 's'}"

    @property
    def answer(self) -> Answer:
        """That of the first rank that did not get to its end, or else the first rank's."""
        return min(self.answers, key=lambda answer: (answer.failure is None, answer.is_done))

    @property
    def loader(self) -> Loader | None:
        """A framework's loader inside a wrapper shows more than the wrapper's batches do."""
        loaders = self.job.loaders if self.job else []
        return max(loaders, key=lambda loader: loader.setup.has_readers, default=None)

    @property
    def epochs(self) -> list[Epoch]:
        return (
            [e for e in self.loader.shares[0].epochs if e.progress.batches] if self.loader else []
        )

    @property
    def has_read_an_epoch(self) -> bool:
        return bool(self.answer.epochs_read and self.epochs)


class Topic(enum.StrEnum):
    COVERAGE = "repeated or lost samples"
    CONTENTS = "samples that differ"
    DRAWS = "random draws"
    MEMORY = "copy-on-read"
    RANKS = "ranks"
    EPOCHS = "two epochs and the exit"
    BREAK = "break"


@dataclass
class TopicResult:
    topic: Topic
    bugs: list[Finding] = field(default_factory=list)
    notes: list[Finding] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    was_judged: bool = False

    def add(self, outcomes: Iterable[Outcome]) -> None:
        for outcome in list(outcomes):
            match outcome:
                case Note(finding):
                    self.notes.append(finding)
                case Unchecked(reason):
                    self.unchecked += [] if reason in self.unchecked else [reason]
                case _:
                    self.bugs.append(outcome)
        self.was_judged = True

    def skip(self, reason: str) -> None:
        """Nothing changes if it has been judged, or skipped for another reason."""
        if not self.was_judged and not self.unchecked:
            self.unchecked.append(reason)

    @property
    def verdict(self) -> Verdict:
        if self.bugs:
            return Verdict.FAIL
        if not self.was_judged:
            return Verdict.UNSUPPORTED
        return Verdict.INCONCLUSIVE if self.unchecked else Verdict.PASS

    def to_json(self) -> dict[str, Any]:
        return {"topic": self.topic.value, "verdict": self.verdict.value, "doubts": self.unchecked}
