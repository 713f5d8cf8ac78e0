"""Makes the report of `audit` or `watch`, which has bugs and no scenarios."""

import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from importlib import resources
from typing import Any

from .. import __version__
from ..files.bug import Bug, likeness
from ..files.report import Report
from ..findings import Finding, Kind
from ..judge.diagnosis import Diagnosis
from ..judge.grouping import WORST_FIRST, short_digest
from ..regression import PACKAGE, Regression, catalogue


def report_on_job(
    target: str,
    diagnoses: Iterable[Diagnosis],
    remarks: Sequence[str],
    extra: Mapping[str, Any],
    versions: Mapping[str, str] | None = None,
) -> Report:
    """Findings of one kind at one place, and about the same thing, are one bug."""
    bugs: dict[str, Bug] = {}
    for each in sorted(map(_bug, diagnoses), key=lambda bug: WORST_FIRST.index(bug.kind)):
        bugs.setdefault(each.id, each)
    versions = {"loaderguard": __version__, **(versions or {})}
    return Report(target, None, versions, "; ".join(remarks) or None, [], extra, [*bugs.values()])


def _bug(diagnosis: Diagnosis) -> Bug:
    finding = diagnosis.finding
    # How a hang is found, and what the other threads wait for then, are partly chance.
    details = [] if finding.kind is Kind.HANG else [finding.rule, finding.about]
    resembles = likeness(resembled_by(finding))
    if diagnosis.advice:  # It says more to this user than how the reference loader is built.
        resembles.pop("remedy", None)
    return Bug(
        f"{finding.kind}-{short_digest([finding.place, *details])}",
        finding.kind,
        finding.message,
        finding,
        finding.place,
        advice=diagnosis.advice,
        **resembles,
    )


def signs() -> list[dict[str, Any]]:
    """They name regressions, and so are kept with them."""
    text = resources.files(PACKAGE).joinpath("in_a_job.toml").read_text(encoding="utf-8")
    return list(tomllib.loads(text)["sign"])


def resembled_by(finding: Finding) -> Regression | None:
    said = "\n".join([" ".join(finding.about), finding.message, finding.output or ""])
    for sign in signs():
        if finding.rule in sign["rules"] and re.search(sign.get("pattern", ""), said):
            return next(each for each in catalogue() if each.name == sign["regression"])
    return None
