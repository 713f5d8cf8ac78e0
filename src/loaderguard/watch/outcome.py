"""What came of watching a job."""

from dataclasses import dataclass, field
from typing import Any

from ..judge.checkers.ending import describe_status
from ..judge.diagnosis import Diagnosis


@dataclass(frozen=True)
class Outcome:
    diagnoses: list[Diagnosis] = field(default_factory=list)
    status: int | None = None
    """The command's own, negative for a signal. It is None unless the command ended by itself."""
    remarks: list[str] = field(default_factory=list)
    is_in_doubt: bool = False

    def to_json(self) -> dict[str, Any]:
        ending = "did not end by itself" if self.status is None else describe_status(self.status)
        return {"summary": f"the job {ending}", "job_status": self.status}
