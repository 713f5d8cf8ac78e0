"""A failure is what a campaign keeps of one identity: a finding, and how well it repeats."""

from dataclasses import dataclass, replace
from typing import Any, Self

from ..findings import Finding, Kind, Result, Verdict
from ..judge.identity import Identity

REGRESSION = "fuzz"


@dataclass(frozen=True)
class Failure:
    result: Result
    """Its first finding is the failure."""
    reproduced: int = 0
    tries: int = 0
    """Plays in fresh interpreters. It is 0 until the failure has been shrunk and confirmed."""
    script_fails: bool | None = None

    @classmethod
    def of(cls, result: Result, finding: Finding) -> Self:
        name = Identity.of(finding, result).name
        return cls(
            replace(result, scenario=replace(result.scenario, name=name), findings=[finding])
        )

    @property
    def identity(self) -> Identity:
        return Identity.of(self.result.findings[0], self.result)

    @property
    def judged(self) -> Result:
        """A slow or busy moment that never comes back proves nothing. Nor does a skipped wait."""
        if not self.tries or self.reproduced:
            return self.result
        if self.identity.kind in (Kind.STALL, Kind.SPIN):
            reason = "seen once, and never again"
        elif self.result.skipped:
            reason = "seen while timed waits were skipped, and never on the wall clock"
        else:
            return self.result
        return replace(self.result, verdict=Verdict.INCONCLUSIVE, reason=reason)

    @property
    def quality(self) -> tuple[object, ...]:
        """Of two reports of one identity, the one of higher quality is kept."""
        rate = self.reproduced / self.tries if self.tries else -1
        return rate > 0, bool(self.script_fails), rate, -len(self.result.scenario.steps)

    def to_json(self) -> dict[str, Any]:
        return {
            **self.judged.to_json(),
            "reproduced": self.reproduced,
            "tries": self.tries,
            "script_fails": self.script_fails,
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        return cls(Result.from_json(data), data["reproduced"], data["tries"], data["script_fails"])
