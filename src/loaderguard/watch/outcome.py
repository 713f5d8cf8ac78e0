"""What came of watching a job, and whom `watch` tells as it goes."""

from dataclasses import dataclass, field
from typing import Any, Protocol

from ..judge.checkers.ending import describe_status
from ..judge.diagnosis import Diagnosis


@dataclass(frozen=True)
class Outcome:
    diagnoses: list[Diagnosis] = field(default_factory=list)
    status: int | None = None
    """The command's own, negative for a signal. It is None unless the command ended by itself."""
    is_in_doubt: bool = False
    is_running: bool = False

    def to_json(self) -> dict[str, Any]:
        ending = "is still running" if self.is_running else "did not end by itself"
        if self.status is not None:
            ending = describe_status(self.status)
        return {"summary": f"the job {ending}", "job_status": self.status}


class Listener(Protocol):
    def remark(self, text: str) -> None:
        """Say this now. The report keeps it."""

    def notice(self, text: str) -> None:
        """Say this now. It is true only for the moment, so the report leaves it out."""

    def found(self, diagnosis: Diagnosis, *, is_certain: bool) -> None:
        """Show this now, and write it to the reports, as the job may never end."""

    def withdrawn(self, text: str) -> None:
        """The last finding no longer stands."""
