"""Grades a bug by its harm, and by whether ordinary use can set it off."""

from collections.abc import Collection

from ..core.conditions import UNCOMMON
from ..core.severity import Severity
from ..findings import Finding, Kind, Result, Rule
from .occurrences import Occurrence, occurrences_in

_GRAVE_KINDS = (
    *(Kind.WRONG_DATA, Kind.HANG, Kind.CRASH, Kind.LEAK, Kind.OVERRUN, Kind.ORPHAN),
    Kind.CHANGED,
)
_BOUNDED_LEAKS = (Rule.TOO_MANY_WORKERS, Rule.NOT_UNWOUND, Rule.READ_KILLED)


def is_grave(finding: Finding) -> bool:
    """Whether the job gets wrong data, misses an error, stops, grows or leaves processes."""
    if finding.rule is Rule.LOST_ERROR:
        return True
    return finding.kind in _GRAVE_KINDS and finding.rule not in _BOUNDED_LEAKS


def is_uncommon(conditions: Collection[str], one_of: Collection[str] = ()) -> bool:
    """The conditions go by their stored names. Any of `one_of` is enough for the bug."""
    return not UNCOMMON.isdisjoint(conditions) or (bool(one_of) and UNCOMMON.issuperset(one_of))


def severity_of(
    finding: Finding, conditions: Collection[str], one_of: Collection[str] = ()
) -> Severity:
    if is_uncommon(conditions, one_of):
        return Severity.MEDIUM if is_grave(finding) else Severity.LOW
    return Severity.HIGH if is_grave(finding) else Severity.MEDIUM


def least_severity_of(occurrence: Occurrence) -> Severity:
    """The bug is worse than this if shrinking shows that it needs no uncommon event."""
    conditions = [condition.value for condition in occurrence.conditions]
    return severity_of(occurrence.finding, conditions)


def reaches(result: Result, threshold: Severity) -> bool:
    return any(least_severity_of(found).reaches(threshold) for found in occurrences_in([result]))
