"""One entry of a baseline."""

from typing import Annotated

import msgspec

from ..core.conditions import Condition, OptionValue
from ..core.details import Extent
from ..findings import Kind, Result
from ..judge.grouping import Pattern
from ..judge.occurrences import Occurrence
from .schema import Line, Words

FROM_FUZZING = "fuzz/"
UNEXPLAINED = "not yet explained"
_Option = Annotated[str, msgspec.Meta(pattern=r"\A\w+=.", description="NAME=VALUE")]


class BaselineEntry(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """An entry has `bug` and the six fields after it, or in format 1, `scenario` and the rest."""

    kind: Kind
    reason: Words
    intermittent: bool = False
    title: str | None = None
    flags: tuple[Words, ...] | None = None
    """The flags of the run that found it, if they are not those at the top of the file."""
    bug: Line | None = None
    symptoms: tuple[Words, ...] = ()
    conditions: tuple[Condition, ...] = ()
    one_of: tuple[Condition, ...] = ()
    options: tuple[_Option, ...] = ()
    """The values of the target's own options that it needs."""
    extent: Extent | None = None
    """The most that it loses and repeats. Without one, it excuses any amount."""
    scenarios: tuple[Words, ...] = ()
    """If all of these pass and the bug shows nowhere, it has gone."""
    scenario: Words | None = None
    step: Words | None = None
    place: Words | None = None
    what: tuple[Words, ...] | None = None

    def __post_init__(self) -> None:
        if self.scenario is None and not (self.bug and self.symptoms):
            raise ValueError(f"the key {'symptoms' if self.bug else 'bug'!r} is missing")
        by_bug = self.bug is not None or self.symptoms or self.conditions or self.scenarios
        if by_bug and (self.scenario or self.step or self.place or self.what):
            raise ValueError("an entry for a bug has no scenario, step, place or what")

    def covers(self, occurrence: Occurrence) -> bool:
        return self.is_like(occurrence) and not self.is_exceeded_by(occurrence)

    def is_exceeded_by(self, occurrence: Occurrence) -> bool:
        extent = None if self.intermittent else occurrence.finding.details.extent
        return bool(extent and self.extent and extent.exceeds(self.extent))

    def is_like(self, occurrence: Occurrence) -> bool:
        """In a scenario that it names, any other symptom is a change."""
        conditions = frozenset(self.conditions) | frozenset(map(OptionValue, self.options))
        pattern = Pattern(self.symptoms, conditions, frozenset(self.one_of))
        return pattern.covers(occurrence, exactly=occurrence.result.scenario_id in self.scenarios)

    def applies_to(self, result: Result) -> bool:
        """Whether the result is of one of its scenarios, with no other value of an option."""
        values = result.scenario.own_options
        needed = (option.partition("=") for option in self.options)
        has_its_values = all(values.get(name, value) == value for name, _, value in needed)
        return has_its_values and result.scenario_id in self.catalogued

    @property
    def name(self) -> str:
        if self.bug is None:
            return f"{self.scenario} ({self.kind})"
        return f"{self.bug}, as in {self.scenarios[0]}" if self.scenarios else self.bug

    @property
    def catalogued(self) -> list[str]:
        """The scenarios that it names, but for those that were fuzzed and never come again."""
        named = [self.scenario] if self.scenario else self.scenarios
        return [scenario for scenario in named if not scenario.startswith(FROM_FUZZING)]

    def __str__(self) -> str:
        where = "".join(f", at {part}" for part in (self.step, self.place) if part)
        return " or ".join(self.symptoms or self.what or [self.kind]) + where
