"""Findings, and the result of one scenario."""

import enum
import os
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from .scenario import Scenario
from .stacks import Stack, place_of
from .timeline import Mark


class Kind(enum.StrEnum):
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


class Rule(enum.StrEnum):
    """Which check made a finding, where its kind has several."""

    DEADLOCK = "deadlock"
    SURVIVED = "survived"
    DESCRIPTORS = "descriptors"
    FLOOD = "flood"
    GLUT = "glut"
    CENSUS = "census"
    SHARED_MEMORY = "shared-memory"
    DRAWS = "draws"
    RESHUFFLE = "reshuffle"
    EPOCH_NUMBER = "epoch-number"
    RANKS = "ranks"
    OLD_ERROR = "old-error"


class Verdict(enum.StrEnum):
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
    about: list[str] = field(default_factory=list)
    """What piled up, or the generator whose numbers repeat."""

    @property
    def place(self) -> str | None:
        """Where in the loader, without the line: that moves with every edit."""
        frame = place_of(self.stacks)
        return None if frame is None else f"{os.path.basename(frame.file)}:{frame.function}"

    def to_json(self) -> dict[str, Any]:
        rule = self.rule and self.rule.value  # xdist sends only plain strings
        return {**asdict(self), "kind": self.kind.value, "rule": rule, "place": self.place}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        stacks = [Stack.from_json(stack) for stack in data["stacks"]]
        plain = ("step", "message", "expected", "received", "output", "about")
        rule = data["rule"] and Rule(data["rule"])
        return cls(Kind(data["kind"]), stacks=stacks, rule=rule, **{k: data[k] for k in plain})


@dataclass(frozen=True)
class Result:
    regression: str
    scenario: Scenario
    verdict: Verdict
    seconds: float = 0.0
    findings: list[Finding] = field(default_factory=list)
    reason: str | None = None
    """Why it is unsupported, inconclusive or known; for a pass, what it did not get to check."""
    timeline: list[Mark] = field(default_factory=list)
    """Only where there is a finding."""

    @property
    def id(self) -> str:
        return f"{self.regression}/{self.scenario.name}"

    def to_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "regression": self.regression,
            "verdict": self.verdict.value,
            "seconds": round(self.seconds, 3),
            "reason": self.reason,
            "findings": [finding.to_json() for finding in self.findings],
            "scenario": self.scenario.to_json(),
            "timeline": [asdict(mark) for mark in self.timeline],
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        return cls(
            data["regression"],
            Scenario.from_json(data["scenario"]),
            Verdict(data["verdict"]),
            data["seconds"],
            [Finding.from_json(finding) for finding in data["findings"]],
            data["reason"],
            [Mark(**mark) for mark in data["timeline"]],
        )
