"""A failure is what a campaign keeps of one cause: a finding, and how well it repeats."""

import functools
from dataclasses import dataclass, replace
from typing import Any, Self

from ..core.conditions import condition_named
from ..findings import Kind, Result, Verdict
from ..judge.conditions import Conditions
from ..judge.grouping import short_digest
from ..judge.occurrences import Occurrence, occurrences_in
from ..triage.study import Script, Study

REGRESSION = "fuzz"


@dataclass(frozen=True)
class Failure:
    result: Result
    """Its first finding is the failure, and its scenario has the failure's name."""
    reproduced: int = 0
    tries: int = 0
    """Plays in fresh interpreters. It is 0 until the failure has been shrunk and confirmed."""
    conditions: Conditions | None = None
    needs: Conditions = frozenset()
    inherited: bool = False
    script: Script | None = None

    @classmethod
    def of(cls, occurrence: Occurrence, which: object) -> Self:
        """`which` tells it from other failures that have its symptom."""
        digest = short_digest((occurrence.symptoms[0], which))
        return cls(
            _only(occurrence, f"{occurrence.finding.kind}-at-{occurrence.step.name}-{digest}")
        )

    def as_in(self, again: Occurrence) -> "Failure":
        return Failure(_only(again, self.name))

    @property
    def name(self) -> str:
        return self.result.scenario.name

    @property
    def claim(self) -> str:
        """It is the same for two searches that have reached the failure at different steps."""
        return self.name.rpartition("-")[2]

    @functools.cached_property
    def occurrence(self) -> Occurrence:
        found = occurrences_in([self.result])[0]
        return found if self.conditions is None else replace(found, conditions=self.conditions)

    @property
    def study(self) -> Study:
        remark = "It was not shrunk or confirmed, as the campaign ended first."
        if self.tries:
            remark = f"It was reproduced {self.reproduced} of {self.tries} in a fresh interpreter."
        example = self.occurrence
        return Study(
            example, example.conditions, self.needs, self.inherited, self.script, (remark,)
        )

    @property
    def judged(self) -> Result:
        """A slow or busy moment that never comes back proves nothing. Nor does a skipped wait."""
        if not self.tries or self.reproduced:
            return self.result
        if self.result.findings[0].kind in (Kind.STALL, Kind.SPIN):
            reason = "seen once, and never again"
        elif self.result.skipped:
            reason = "seen while timed waits were skipped, and never on the wall clock"
        else:
            return self.result
        return replace(self.result, verdict=Verdict.INCONCLUSIVE, reason=reason)

    @property
    def script_fails(self) -> bool | None:
        return None if self.script is None else self.script.shows

    @property
    def quality(self) -> tuple[object, ...]:
        """Of two reports of one failure, the one of higher quality is kept."""
        rate = self.reproduced / self.tries if self.tries else -1
        return rate > 0, bool(self.script_fails), rate, -len(self.result.scenario.steps)

    @property
    def counts(self) -> dict[str, Any]:
        """What a report says of it, besides its result."""
        return {
            "reproduced": self.reproduced,
            "tries": self.tries,
            "script_fails": self.script_fails,
        }

    def to_json(self) -> dict[str, Any]:
        return {
            **self.counts,
            "result": self.result.to_json(),
            "conditions": [each.value for each in self.occurrence.conditions],
            "needs": [each.value for each in self.needs],
            "inherited": self.inherited,
            "script": self.script and self.script.text,
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        return cls(
            Result.from_json(data["result"]),
            data["reproduced"],
            data["tries"],
            frozenset(map(condition_named, data["conditions"])),
            frozenset(map(condition_named, data["needs"])),
            data["inherited"],
            data["script"] and Script(data["script"], data["script_fails"]),
        )


def _only(occurrence: Occurrence, name: str) -> Result:
    result = occurrence.result
    return replace(
        result, scenario=replace(result.scenario, name=name), findings=[occurrence.finding]
    )
