"""Grades one failure as its bug would be graded, where no whole study is made."""

from ..core.severity import Severity
from ..findings import Result
from ..judge.occurrences import occurrences_in
from ..judge.severity import reaches, severity_of
from ..run.session import Session
from .minimise import identify


def bug_reaches(result: Result, threshold: Severity, session: Session) -> bool:
    """A bug that does not need its scenario's uncommon event is worse than it looks."""
    return reaches(result, threshold) or any(
        severity_of(
            found.finding, [need.value for need in identify(found, session).conditions]
        ).reaches(threshold)
        for found in occurrences_in([result])
        if severity_of(found.finding, ()).reaches(threshold)
    )
