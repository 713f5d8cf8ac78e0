"""What a report says about one sweep."""

from dataclasses import dataclass

from ..findings import Verdict


@dataclass(frozen=True)
class SweepCount:
    name: str
    family: str
    cases: int = 0
    """All that were chosen for the target. Each is in one of the five counts below."""
    passed: int = 0
    failed: int = 0
    """The cases that fail as one in the report's results does, be that a known bug or not."""
    unsupported: int = 0
    unconfirmed: int = 0
    """The cases that went wrong in a way that did not show alone, or not in every run."""
    not_run: int = 0
    why_not_run: str | None = None
    seconds: float = 0.0

    @property
    def verdict(self) -> Verdict:
        """The verdict of the cases that are only counted."""
        return Verdict.PASS if self.passed else Verdict.UNSUPPORTED

    @property
    def detail(self) -> str:
        counts = {
            "pass": self.passed,
            "fail": self.failed,
            "unsupported": self.unsupported,
            "unconfirmed": self.unconfirmed,
            f"not run, as {self.why_not_run}": self.not_run,
        }
        said = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
        return f"{self.cases} cases: {said}" if self.cases else "no case suits the target"
