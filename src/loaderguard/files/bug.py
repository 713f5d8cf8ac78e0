"""One distinct cause, as every report gives it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, make_dataclass, replace
from typing import TYPE_CHECKING, Any

from ..core.fields import as_json
from ..core.severity import Severity
from ..core.timeline import Mark
from ..findings import Finding, Kind
from ..judge.occurrences import Occurrence
from ..judge.severity import severity_of
from ..regression import Regression
from ..scenario import Scenario
from .scenario_file import StoredScenario


@dataclass(frozen=True)
class Bug:
    id: str
    kind: Kind
    title: str
    finding: Finding
    """The evidence, from one occurrence."""
    place: str | None = None
    scenarios: list[str] = field(default_factory=list)
    """The ids of the results that show it, the plainest first."""
    report: str | None = None
    """The link of the documented bug that it is, or resembles."""
    inherited: bool = False
    """Whether the framework or the standard library's pool underneath has it too."""
    inherited_from: str | None = None
    cause: str | None = None
    """What is known of this bug in the stock loader."""
    producer: str | None = None
    """For wrong data, the line of the loader's that hands over a batch."""
    file: str | None = None
    """The path of its scenario file, if one was written."""
    script: str | None = None
    """The path of its script, if one was written."""
    scenario: Scenario | None = None
    """The one that gave `finding`. It has been shrunk, unless the bug is known."""
    timeline: list[Mark] = field(default_factory=list)
    needs: list[str] = field(default_factory=list)
    """Each of these completes "only ...": the bug went when the scenario was run without it."""
    symptoms: list[str] = field(default_factory=list)
    conditions: list[str] = field(default_factory=list)
    one_of: list[str] = field(default_factory=list)
    """With `symptoms` and `conditions`, what a baseline knows the bug by."""
    resembles: str | None = None
    """The title of `report`."""
    remedy: str | None = None
    """How the reference loader avoids the bug of `report`."""
    advice: str | None = None
    """The usual fix, where the cause is in the user's own code."""
    remarks: list[str] = field(default_factory=list)
    flag: str | None = None
    """The `--contract` that would allow it."""
    again: str | None = None
    """The command that runs it again."""
    script_text: str | None = None
    script_shows: bool | None = None
    """Whether the script showed the bug when it was tried."""
    reproduced: int = 0
    tries: int = 0
    """For a bug from `fuzz`: it showed in `reproduced` of so many runs on the wall clock."""
    known: str | None = None
    """The baseline's reason, if the baseline has it."""
    occurrences: Sequence[Occurrence] = field(default=(), compare=False, repr=False)
    """Each finding of this run that is put down to the bug. A report does not store them."""

    def __post_init__(self) -> None:
        if not all(math.isfinite(mark.start + mark.end) for mark in self.timeline):
            raise ValueError("its timeline has a time that is not a finite number")

    @property
    def severity(self) -> Severity:
        return severity_of(self.finding, self.conditions, self.one_of)

    def to_json(self) -> dict[str, Any]:
        scenario = self.scenario and self.scenario.to_json()
        finding = self.finding.to_json(for_a_report=True)
        stored = as_json(replace(self, occurrences=()))
        del stored["occurrences"]
        return {**stored, "severity": self.severity, "finding": finding, "scenario": scenario}


def likeness(regression: Regression | None) -> dict[str, Any]:
    """The fields of a bug that resembles this one."""
    if regression is None:
        return {}
    return {"report": regression.link, "resembles": regression.title, "remedy": regression.remedy}


if TYPE_CHECKING:
    StoredBug = Any
else:
    # msgspec cannot read steps by itself, so a scenario comes in its stored form.
    StoredBug = make_dataclass(
        "StoredBug",
        [("scenario", StoredScenario | None, None), ("occurrences", tuple[()], ())],
        bases=(Bug,),
        frozen=True,
    )


def bug_from(stored: StoredBug) -> Bug:
    return Bug(**{**vars(stored), "scenario": stored.scenario and stored.scenario.scenario()})
