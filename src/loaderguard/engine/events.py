"""What a command tells its listener as it goes. `Finished` always comes, and comes last.

Events are pushed to the listener, not yielded. pytest runs the scenarios, and it has to own the
main thread for Ctrl-C to reach it. No two events are ever sent at the same time.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..files.baseline_entry import BaselineEntry
from ..files.bug import Bug
from ..files.report import Report
from ..findings import Finding, Result
from ..judge.capabilities import Capabilities
from ..targets import Target


@dataclass(frozen=True)
class Started:
    """The target has loaded, and its capabilities are known."""

    target: Target
    capabilities: Capabilities
    missing_features: Sequence[str] = ()
    """The features that the baseline asks for and the target lacks."""


@dataclass(frozen=True)
class Remark:
    text: str


@dataclass(frozen=True)
class Progress:
    done: float
    total: float
    text: str


@dataclass(frozen=True)
class FailureSeen:
    """The first sight of a symptom that the baseline does not have. It is not yet confirmed."""

    result: Result
    finding: Finding


@dataclass(frozen=True)
class BugConfirmed:
    """A new bug, as its first scenario shows it. The report has it shrunk."""

    bug: Bug


@dataclass(frozen=True)
class Shrinking:
    tries_scripts: bool


@dataclass(frozen=True)
class Confirming:
    """The command is waiting for this many bugs to be confirmed."""

    bugs: int


@dataclass(frozen=True)
class NotConfirmed:
    """A failure did not stand, and this result takes its place."""

    result: Result


@dataclass(frozen=True)
class BaselineUpdated:
    path: Path
    added: int
    migrated: int
    removed: int
    gone: Sequence[BaselineEntry]
    removed_features: Sequence[str]
    kept: Sequence[tuple[BaselineEntry, Sequence[str]]]
    """The entries that were not tested, each with the flags that it was found with."""
    features_kept_for: Sequence[str] | None
    """The flags that the features were recorded with, if that is why missing ones were kept."""


@dataclass(frozen=True)
class ReportChanged:
    """What stands against a job has changed. The job may never end, so this is shown at once."""

    report: Report
    certain: set[str]
    """The ids of those of its bugs that are more than suspicions."""


@dataclass(frozen=True)
class ReportKept:
    """Nothing was checked, so the earlier report at this path was not replaced."""

    path: Path


@dataclass(frozen=True)
class Finished:
    """The report files have been written by now."""

    report: Report
    status: int
    error: BaseException | None = None
    """What cut the command short. It is raised after this event."""


Event = (
    Started
    | Remark
    | Progress
    | FailureSeen
    | BugConfirmed
    | Shrinking
    | Confirming
    | NotConfirmed
    | BaselineUpdated
    | ReportChanged
    | ReportKept
    | Finished
)
Listener = Callable[[Event], None]
