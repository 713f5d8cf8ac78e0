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
        reasons = (each.result.reason or "" for each in self.group.occurrences)
        changes = [each for each in reasons if each.startswith("changed:") and self.known is None]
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
            conditions=sorted(each.value for each in pattern.conditions),
            one_of=sorted(each.value for each in pattern.one_of),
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
    matches = {each: baseline.match_for(each) for each in studied}
    by_entry: dict[str | None, list[Occurrence]] = {}
    for each, match in matches.items():
        by_entry.setdefault(match and (match.bug or ""), []).append(each)
    causes: list[Cause] = []
    for name, occurrences in by_entry.items():
        # An entry for a bug is one bug by its author's word. The entries of format 1 are not.
        for found in [Group(occurrences)] if name else group(occurrences):
            reasons = [match.reason for e in found.occurrences if (match := matches[e])]
            known = "; ".join(dict.fromkeys(reasons)) or None
            unique = _unused(name or found.id, [each.id for each in causes], baseline, bool(name))
            like = resembled(found, regressions or catalogue(), verdicts)
            causes.append(Cause(unique, found, _best_study(found, studied), like, known))
    return sorted(
        causes, key=lambda e: (e.known is not None, e.study.inherited, severity(e.study.example))
    )


def under(baseline: Baseline, causes: Sequence[Cause]) -> list[Cause]:
    """The same causes, once the baseline has been given an entry for each."""
    reasons = {each.bug: each.reason for each in baseline.entries}
    return [replace(each, known=reasons.get(each.id, each.known)) for each in causes]


def with_bugs(report: Report) -> Report:
    """Version 0.1.0 wrote no bugs, so its results are grouped when they are read."""
    if report.bugs:
        return report
    again = {each.result.id: each.again for each in report.entries}
    bugs = []
    for verdict in (Verdict.FAIL, Verdict.KNOWN):
        occurrences = occurrences_in(each.result for each in report.with_verdict(verdict))
        for cause in causes_of(dict.fromkeys(occurrences), Baseline()):
            reason = cause.group.example.result.reason or "known"
            known = reason if verdict is Verdict.KNOWN else None
            bugs.append(replace(cause, known=known).as_bug(again))
    return replace(report, bugs=bugs)


def _best_study(found: Group, studied: Mapping[Occurrence, Study | None]) -> Study:
    studies = [study for each in found.occurrences if (study := studied[each])]
    return min(
        studies or [Study.without_a_run(found.example)],
        key=lambda each: (severity(each.example), len(each.conditions), each.example.finding.step),
    )


def _unused(name: str, taken: Sequence[str], baseline: Baseline, is_an_entrys: bool) -> str:
    others = [*taken, *(() if is_an_entrys else (each.bug for each in baseline.entries))]
    names = (name + f"-{n}" * (n > 1) for n in range(1, len(others) + 2))
    return next(each for each in names if each not in others)
