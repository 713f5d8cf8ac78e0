"""What can be wrong with a loader, and the result of one scenario."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from .core.fields import StrEnum, as_json
from .core.options import without_option_values
from .core.stacks import Stack, place_of
from .core.timeline import Mark, MarkType
from .scenario import Scenario

__all__ = ["Finding", "Kind", "Result", "Rule", "Verdict"]


class Kind(StrEnum):
    """The symptom, as reports and baselines name it."""

    HANG = "hang"
    STALL = "stall"
    SPIN = "spin"
    OVERRUN = "overrun"
    WRONG_DATA = "wrong-data"
    WRONG_ERROR = "wrong-error"
    LEAK = "leak"
    ORPHAN = "orphan"
    CRASH = "crash"
    EXIT_NOISE = "exit-noise"


class Rule(StrEnum):
    """Every way in which a loader can fail. Each belongs to one kind."""

    kind: Kind

    def __new__(cls, value: str, kind: Kind | None = None) -> Rule:
        assert kind is not None
        member = str.__new__(cls, value)
        member._value_, member.kind = value, kind
        return member

    DEADLOCK = "deadlock", Kind.HANG
    DEADLINE = "deadline", Kind.HANG
    ENDLESS_READING = "endless-reading", Kind.HANG
    SURVIVED = "survived", Kind.HANG
    UNSTOPPED = "unstopped", Kind.HANG
    STALL = "stall", Kind.STALL
    SPIN = "spin", Kind.SPIN
    READ_AHEAD = "read-ahead", Kind.OVERRUN
    NO_SAMPLE = "no-sample", Kind.WRONG_DATA
    DAMAGED = "damaged", Kind.WRONG_DATA
    MIXED = "mixed", Kind.WRONG_DATA
    REPEATED = "repeated", Kind.WRONG_DATA
    OUT_OF_ORDER = "out-of-order", Kind.WRONG_DATA
    SURPLUS = "surplus", Kind.WRONG_DATA
    BATCH_SIZE = "batch-size", Kind.WRONG_DATA
    SHORT_BATCH = "short-batch", Kind.WRONG_DATA
    LOST_AFTER_ERROR = "lost-after-error", Kind.WRONG_DATA
    SHORT_EPOCH = "short-epoch", Kind.WRONG_DATA
    OVERWRITTEN = "overwritten", Kind.WRONG_DATA
    DRAWS = "draws", Kind.WRONG_DATA
    NOT_SHUFFLED = "not-shuffled", Kind.WRONG_DATA
    RESHUFFLE = "reshuffle", Kind.WRONG_DATA
    EPOCH_NUMBER = "epoch-number", Kind.WRONG_DATA
    RANKS = "ranks", Kind.WRONG_DATA
    UNEQUAL_RANKS = "unequal-ranks", Kind.WRONG_DATA
    FOREIGN = "foreign", Kind.WRONG_DATA
    SEED = "seed", Kind.WRONG_DATA
    SEED_IGNORED = "seed-ignored", Kind.WRONG_DATA
    RESEEDS = "reseeds", Kind.WRONG_DATA
    RESUMED_ORDER = "resumed-order", Kind.WRONG_DATA
    ORDER_CHANGES = "order-changes", Kind.WRONG_DATA
    LENGTH = "length", Kind.WRONG_DATA
    HOOKS = "hooks", Kind.WRONG_DATA
    SHARED_FILE = "shared-file", Kind.WRONG_DATA
    SHARED_BATCH = "shared-batch", Kind.WRONG_DATA
    READ_ONLY = "read-only", Kind.WRONG_DATA
    VIEWS_COPIED = "views-copied", Kind.WRONG_DATA
    COUNT_UNDONE = "count-undone", Kind.WRONG_DATA
    EPOCH_REPEATED = "epoch-repeated", Kind.WRONG_DATA
    LOST_ERROR = "lost-error", Kind.WRONG_ERROR
    LOST_MESSAGE = "lost-message", Kind.WRONG_ERROR
    UNPROVOKED_ERROR = "unprovoked-error", Kind.WRONG_ERROR
    OLD_ERROR = "old-error", Kind.WRONG_ERROR
    NO_RECOVERY = "no-recovery", Kind.WRONG_ERROR
    DIES_OF_SIGTERM = "dies-of-sigterm", Kind.WRONG_ERROR
    CENSUS = "census", Kind.LEAK
    TOO_MANY_WORKERS = "too-many-workers", Kind.LEAK
    SHARED_MEMORY = "shared-memory", Kind.LEAK
    MEMORY_LIMIT = "memory-limit", Kind.LEAK
    NOT_UNWOUND = "not-unwound", Kind.LEAK
    READ_KILLED = "read-killed", Kind.LEAK
    ORPHAN = "orphan", Kind.ORPHAN
    EXIT_STATUS = "exit-status", Kind.CRASH
    DESCRIPTORS = "descriptors", Kind.CRASH
    TRACEBACK = "traceback", Kind.EXIT_NOISE
    LATE_TRANSFORM = "late-transform", Kind.EXIT_NOISE
    FLOOD = "flood", Kind.EXIT_NOISE

    # Programs and files from version 0.1.0 use this name.
    GLUT = MEMORY_LIMIT

    @classmethod
    def _missing_(cls, value: object) -> Rule | None:
        return cls.MEMORY_LIMIT if value == "glut" else None

    def broken(
        self,
        step: int,
        message: str,
        expected: str | None = None,
        received: str | None = None,
        *,
        stacks: Sequence[Stack] = (),
        output: str | None = None,
        about: Sequence[str] = (),
    ) -> Finding:
        """The finding that this rule was broken."""
        return Finding(
            self.kind, step, message, expected, received, list(stacks), output, self, list(about)
        )


class Verdict(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    KNOWN = "known"
    INCONCLUSIVE = "inconclusive"
    UNSUPPORTED = "unsupported"

    @property
    def was_played(self) -> bool:
        return self in (Verdict.PASS, Verdict.FAIL, Verdict.KNOWN)


@dataclass(frozen=True)
class Finding:
    kind: Kind
    step: int
    """A number in the scenario's program."""
    message: str
    expected: str | None = None
    received: str | None = None
    stacks: list[Stack] = field(default_factory=list)
    output: str | None = None
    """What the subject printed, where that is the evidence."""
    rule: Rule | None = None
    """Older reports leave it out for most findings."""
    about: list[str] = field(default_factory=list)
    """Details for scripts and baselines, such as what piled up."""

    @property
    def place(self) -> str | None:
        """The loader's file and function."""
        frame = place_of(self.stacks)
        return None if frame is None else frame.name

    @property
    def live_stacks(self) -> list[Stack]:
        """The stacks, unless they only repeat a traceback in `output`."""
        return [] if self.output and self.kind is not Kind.HANG else self.stacks

    def to_json(self) -> dict[str, Any]:
        return {**as_json(self), "place": self.place}

    @staticmethod
    def from_json(data: dict[str, Any]) -> Finding:
        stacks = [Stack.from_json(stack) for stack in data["stacks"]]
        plain = {k: data[k] for k in ("step", "message", "expected", "received", "output", "about")}
        rule = data["rule"] and Rule(data["rule"])
        return Finding(Kind(data["kind"]), stacks=stacks, rule=rule, **plain)


@dataclass(frozen=True)
class Result:
    regression: str
    scenario: Scenario
    verdict: Verdict
    seconds: float = 0.0
    findings: list[Finding] = field(default_factory=list)
    reason: str | None = None
    """Why it is unsupported, inconclusive or known. Otherwise, what could not be checked."""
    timeline: list[Mark] = field(default_factory=list)
    """It is empty unless there is a finding."""
    skipped: float = 0.0
    """The seconds of sleep that were skipped, which `seconds` leaves out."""

    @property
    def id(self) -> str:
        return f"{self.regression}/{self.scenario.name}"

    @property
    def scenario_id(self) -> str:
        """Its id without the values of `--option` that it was played with."""
        return without_option_values(self.id)

    def to_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "regression": self.regression,
            "verdict": self.verdict.value,
            "seconds": round(self.seconds, 3),
            "reason": self.reason,
            "findings": [finding.to_json() for finding in self.findings],
            "scenario": self.scenario.to_json(),
            "timeline": as_json(self.timeline),
            "skipped": self.skipped,
        }

    @staticmethod
    def from_json(data: dict[str, Any]) -> Result:
        """For data that `to_json` wrote. Nothing is checked."""
        return Result(
            data["regression"],
            Scenario.from_json(data["scenario"]),
            Verdict(data["verdict"]),
            data["seconds"],
            [Finding.from_json(finding) for finding in data["findings"]],
            data["reason"],
            [Mark(**{**mark, "what": MarkType(mark["what"])}) for mark in data["timeline"]],
            data.get("skipped", 0.0),
        )
