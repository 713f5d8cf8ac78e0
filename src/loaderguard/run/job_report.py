"""Makes the report of `audit` or `watch`, which has bugs and no scenarios."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .. import __version__
from ..files.bug import Bug, likeness
from ..files.report import Report
from ..findings import Finding, Kind
from ..judge.grouping import WORST_FIRST, short_digest
from ..judge.resemblance import resembled_in_a_job
from ..regression import catalogue


def report_on_job(
    target: str,
    findings: Iterable[Finding],
    remarks: Sequence[str],
    extra: Mapping[str, Any],
    versions: Mapping[str, str] | None = None,
) -> Report:
    versions = {"loaderguard": __version__, **(versions or {})}
    return Report(target, None, versions, "; ".join(remarks) or None, [], extra, bugs_of(findings))


def bugs_of(findings: Iterable[Finding]) -> list[Bug]:
    """Findings of one kind at one place, and about the same thing, are one bug."""
    bugs: dict[str, Bug] = {}
    for bug in sorted(map(_bug, findings), key=lambda bug: WORST_FIRST.index(bug.kind)):
        bugs.setdefault(bug.id, bug)
    return list(bugs.values())


def _bug(finding: Finding) -> Bug:
    # How a hang is found, and what the other threads wait for then, are partly chance.
    details = [] if finding.kind is Kind.HANG else [finding.rule, finding.details.words]
    resembles = likeness(resembled_in_a_job(finding, catalogue()))
    if finding.advice:  # It says more to this user than how the reference loader is built.
        resembles.pop("remedy", None)
    return Bug(
        f"{finding.kind}-{short_digest([finding.place, *details])}",
        finding.kind,
        finding.message,
        finding,
        finding.place,
        advice=finding.advice,
        **resembles,
    )
