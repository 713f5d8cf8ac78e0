"""A failure is what a campaign keeps of one cause: its study, under a name that does not change."""

from dataclasses import dataclass, replace
from typing import Any, Self

from ..core.conditions import condition_named
from ..findings import Kind, Result, Verdict
from ..judge.grouping import short_digest
from ..judge.occurrences import Occurrence, occurrences_in
from ..triage.study import Study

REGRESSION = "fuzz"
_PLAIN_FIELDS = (
    *("inherited_from", "cause", "producer", "flag"),
    *("script", "script_shows", "reproduced", "tries"),
)


@dataclass(frozen=True)
class Failure:
    study: Study
    """The example's result has no other finding, and its scenario has the failure's name."""

    @classmethod
    def of(cls, occurrence: Occurrence, which: object) -> Self:
        """`which` tells it from other failures that have its symptom."""
        digest = short_digest((occurrence.symptoms[0], which))
        name = f"{occurrence.finding.kind}-at-{occurrence.step.name}-{digest}"
        return cls.named(name, Study.without_a_run(occurrence))

    @classmethod
    def named(cls, name: str, study: Study) -> Self:
        result, finding = study.example.result, study.example.finding
        alone = replace(result, scenario=replace(result.scenario, name=name), findings=[finding])
        example = replace(occurrences_in([alone])[0], conditions=study.conditions)
        return cls(replace(study, example=example))

    @property
    def occurrence(self) -> Occurrence:
        return self.study.example

    @property
    def result(self) -> Result:
        return self.occurrence.result

    @property
    def name(self) -> str:
        return self.result.scenario.name

    @property
    def claim(self) -> str:
        """A key that two searches share even if they reached the failure at different steps."""
        return self.name.rpartition("-")[2]

    @property
    def as_reported(self) -> Study:
        study, remark = self.study, "It was not confirmed, and perhaps not shrunk, in the time."
        if study.tries:
            remark = f"It was reproduced {study.reproduced} of {study.tries} on the wall clock."
        return replace(study, remarks=(*study.remarks, remark))

    @property
    def judged(self) -> Result:
        """A slow or busy moment that never comes back proves nothing. Nor does a skipped wait."""
        if not self.study.tries or self.study.reproduced:
            return self.result
        if self.occurrence.finding.kind in (Kind.STALL, Kind.SPIN):
            reason = "seen once, and never again"
        elif self.result.skipped:
            reason = "seen while timed waits were skipped, and never on the wall clock"
        else:
            return self.result
        return replace(self.result, verdict=Verdict.INCONCLUSIVE, reason=reason)

    @property
    def quality(self) -> tuple[object, ...]:
        """Of two reports of one failure, the one of higher quality is kept."""
        rate = self.study.reproduced / self.study.tries if self.study.tries else -1
        return rate > 0, bool(self.study.script_shows), rate, -len(self.result.scenario.steps)

    def to_json(self) -> dict[str, Any]:
        return {
            **{name: getattr(self.study, name) for name in _PLAIN_FIELDS},
            "result": self.result.to_json(),
            "conditions": [condition.value for condition in self.study.conditions],
            "needs": [condition.value for condition in self.study.needs],
            "remarks": list(self.study.remarks),
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        result = Result.from_json(data["result"])
        study = Study(
            occurrences_in([result])[0],
            frozenset(map(condition_named, data["conditions"])),
            frozenset(map(condition_named, data["needs"])),
            remarks=tuple(data["remarks"]),
            **{name: data[name] for name in _PLAIN_FIELDS},
        )
        return cls.named(result.scenario.name, study)
