"""Joins each group of occurrences with what is known about it, and words it as a bug."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ..core.conditions import Role
from ..files.baseline import Baseline
from ..files.bug import Bug, likeness
from ..files.report import Report
from ..findings import Verdict
from ..judge.conditions import in_words, with_role
from ..judge.grouping import Group, group, severity
from ..judge.occurrences import Occurrence, occurrences_in
from ..judge.resemblance import resembled
from ..judge.titles import title_of
from ..regression import Regression, catalogue
from .study import VARIATION, Study


@dataclass(frozen=True)
class Cause:
    id: str
    group: Group
    study: Study
    resembles: Regression | None
    known: str | None
    """The baseline's reason."""

    @property
    def title(self) -> str:
        conditions = self.group.conditions
        named = with_role(conditions, Role.TRIGGER) | (conditions & self.study.needs)
        return title_of(self.study.example, self.group.occurrences, named, self.group.one_of)

    def as_bug(self, again: Mapping[str, str | None] | None = None) -> Bug:
        """`again` has the command that plays each scenario."""
        example, pattern = self.study.example, self.group.pattern
        scenarios = [name for name in self.group.scenarios if not name.startswith(f"{VARIATION}/")]
        origin = [] if scenarios else ["It was met while another bug was being shrunk."]
        reasons = (occurrence.result.reason or "" for occurrence in self.group.occurrences)
        changes = [
            reason for reason in reasons if reason.startswith("changed:") and self.known is None
        ]
        return Bug(
            self.id,
            example.finding.kind,
            self.title,
            example.finding,
            example.place,
            scenarios,
            inherited=self.study.inherited,
            scenario=replace(example.result.scenario, name=self.id),
            timeline=example.result.timeline,
            needs=in_words(self.group.conditions & self.study.needs),
            symptoms=list(pattern.symptoms),
            conditions=sorted(condition.value for condition in pattern.conditions),
            one_of=sorted(condition.value for condition in pattern.one_of),
            remarks=[*changes[:1], *origin, *self.study.remarks],
            flag=self.study.flag,
            again=(again or {}).get(self.group.example.result.id),
            script_text=self.study.script,
            script_shows=self.study.script_shows,
            reproduced=self.study.reproduced,
            tries=self.study.tries,
            known=self.known,
            **likeness(self.resembles),
        )


def causes_of(
    studied: Mapping[Occurrence, Study | None],
    baseline: Baseline,
    verdicts: Mapping[str, Verdict] | None = None,
    regressions: Sequence[Regression] = (),
) -> list[Cause]:
    """The target's own come first, then inherited ones, then known ones, each the worst first."""
    matches = {occurrence: baseline.match_for(occurrence) for occurrence in studied}
    by_entry: dict[str | None, list[Occurrence]] = {}
    for occurrence, match in matches.items():
        by_entry.setdefault(match and (match.bug or ""), []).append(occurrence)
    causes: list[Cause] = []
    for name, occurrences in by_entry.items():
        # An entry for a bug is one bug by its author's word. The entries of format 1 are not.
        for found in [Group(occurrences)] if name else group(occurrences):
            reasons = [
                match.reason for occurrence in found.occurrences if (match := matches[occurrence])
            ]
            known = "; ".join(dict.fromkeys(reasons)) or None
            unique = _unused(name or found.id, [cause.id for cause in causes], baseline, bool(name))
            like = resembled(found, regressions or catalogue(), verdicts)
            causes.append(Cause(unique, found, _best_study(found, studied), like, known))
    return sorted(
        causes,
        key=lambda cause: (
            cause.known is not None,
            cause.study.inherited,
            severity(cause.study.example),
        ),
    )


def under(baseline: Baseline, causes: Sequence[Cause]) -> list[Cause]:
    """The same causes, once the baseline has been given an entry for each."""
    reasons = {entry.bug: entry.reason for entry in baseline.entries}
    return [replace(cause, known=reasons.get(cause.id, cause.known)) for cause in causes]


def with_bugs(report: Report) -> Report:
    """Version 0.1.0 wrote no bugs, so its results are grouped when they are read."""
    if report.bugs:
        return report
    again = {entry.result.id: entry.again for entry in report.entries}
    bugs = []
    for verdict in (Verdict.FAIL, Verdict.KNOWN):
        occurrences = occurrences_in(entry.result for entry in report.with_verdict(verdict))
        for cause in causes_of(dict.fromkeys(occurrences), Baseline()):
            reason = cause.group.example.result.reason or "known"
            known = reason if verdict is Verdict.KNOWN else None
            bugs.append(replace(cause, known=known).as_bug(again))
    return replace(report, bugs=bugs)


def _best_study(found: Group, studied: Mapping[Occurrence, Study | None]) -> Study:
    studies = [study for occurrence in found.occurrences if (study := studied[occurrence])]
    return min(
        studies or [Study.without_a_run(found.example)],
        key=lambda study: (
            severity(study.example),
            len(study.conditions),
            study.example.finding.step,
        ),
    )


def _unused(name: str, taken: Sequence[str], baseline: Baseline, is_an_entrys: bool) -> str:
    others = [*taken, *(() if is_an_entrys else (entry.bug for entry in baseline.entries))]
    names = (name + (f"-{n}" if n > 1 else "") for n in range(1, len(others) + 2))
    return next(candidate for candidate in names if candidate not in others)
