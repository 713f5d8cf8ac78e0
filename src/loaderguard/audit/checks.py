"""The topics of an audit, and what has become of each."""

import enum
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ..findings import Finding, Verdict
from ..judge.doubt import Doubt

VERDICT_WORDS = {
    Verdict.PASS: "pass",
    Verdict.FAIL: "fail",
    Verdict.INCONCLUSIVE: "in part",
    Verdict.UNSUPPORTED: "not checked",
}


class Topic(enum.StrEnum):
    COVERAGE = "repeated or lost samples"
    CONTENTS = "samples that differ"
    DRAWS = "random draws"
    MEMORY = "copy-on-read"
    RANKS = "ranks"
    EPOCHS = "two epochs and the exit"
    BREAK = "break"


@dataclass
class Check:
    topic: Topic
    findings: list[Finding] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    was_made: bool = False

    def conclude(self, outcomes: Iterable[Finding | Doubt]) -> None:
        self.was_made = True
        for each in outcomes:
            if isinstance(each, Doubt):
                self.doubts.append(each.reason)
            else:
                self.findings.append(each)

    def skip(self, reason: str) -> None:
        """Nothing changes if it has been made, or skipped for another reason."""
        if not self.was_made and not self.doubts:
            self.doubts.append(reason)

    @property
    def verdict(self) -> Verdict:
        if self.findings:
            return Verdict.FAIL
        if not self.was_made:
            return Verdict.UNSUPPORTED
        return Verdict.INCONCLUSIVE if self.doubts else Verdict.PASS

    def to_json(self) -> dict[str, Any]:
        return {"topic": self.topic.value, "verdict": self.verdict.value, "doubts": self.doubts}


def summary_of(checks: Iterable[Check]) -> str:
    verdicts = [check.verdict for check in checks]
    counts = {word: verdicts.count(verdict) for verdict, word in VERDICT_WORDS.items()}
    return ", ".join(f"{count} {word}" for word, count in counts.items() if count)
