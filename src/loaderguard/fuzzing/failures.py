"""A failure is a finding with an identity: the same bug, however it was reached."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from ..findings import Finding, Kind, Result, Verdict

REGRESSION = "fuzz"
_SAME_CALL = {"finish": "next", "reset": "iter"}


class Identity(NamedTuple):
    kind: Kind
    step: str
    place: str | None

    @classmethod
    def of(cls, finding: Finding, result: Result) -> Self:
        step = result.scenario.program[finding.step].name
        # Where a busy, leaked or orphaned thread was caught is chance.
        place = (
            None
            if finding.kind in (Kind.SPIN, Kind.LEAK, Kind.ORPHAN, Kind.OVERRUN)
            else finding.place
        )
        if finding.kind is Kind.WRONG_ERROR and finding.stacks and finding.received:
            place = f"{place} {finding.received.partition(':')[0]}"  # one __next__ raises them all
        return cls(finding.kind, _SAME_CALL.get(step, step), place)

    @property
    def name(self) -> str:
        digest = hashlib.sha256(str(self.place).encode(errors="replace")).hexdigest()[:6]
        return f"{self.kind}-at-{self.step}" + (f"-{digest}" if self.place else "")

    def find_in(self, result: Result, *, hasty: bool = False) -> Finding | None:
        """A hasty play ends before a stall can be told from a hang."""
        stuck = (Kind.HANG, Kind.STALL) if hasty else ()
        for finding in result.findings:
            other = Identity.of(finding, result)
            if other[1:] == self[1:] and (
                other.kind == self.kind or {other.kind, self.kind} <= set(stuck)
            ):
                return finding
        return None


@dataclass(frozen=True)
class Failure:
    result: Result
    """Its first finding is the failure."""
    reproduced: int = 0
    tries: int = 0
    """In fresh interpreters. 0 while it has not been shrunk and confirmed."""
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
        """A slow or busy moment that never comes back proves nothing."""
        if self.tries and not self.reproduced and self.identity.kind in (Kind.STALL, Kind.SPIN):
            return replace(
                self.result, verdict=Verdict.INCONCLUSIVE, reason="seen once, and never again"
            )
        return self.result

    @property
    def merit(self) -> tuple[object, ...]:
        """Of two reports of one identity, the one with more merit is kept."""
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
