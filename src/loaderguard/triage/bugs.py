"""Joins each group of occurrences with what is known about it, and words it as a bug."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from ..core.conditions import Role
from ..files.baseline import Baseline
from ..files.bug import Bug, likeness
from ..files.report import Entry, Report
from ..findings import Verdict
from ..judge.conditions import in_words, with_role
from ..judge.grouping import Group, group, harm_of
from ..judge.occurrences import Occurrence, occurrences_in
from ..judge.resemblance import resembled
from ..judge.titles import title_of
from ..regression import Regression, catalogue
from .study import VARIATION, Study


def bugs_of(
    studied: Mapping[Occurrence, Study | None],
    baseline: Baseline,
    verdicts: Mapping[str, Verdict] | None = None,
    regressions: Sequence[Regression] = (),
) -> list[Bug]:
    """By severity. Within one, the target's own come first, then inherited and known ones."""
    matches = {occurrence: baseline.match_for(occurrence) for occurrence in studied}
    by_entry: dict[str | None, list[Occurrence]] = {}
    for occurrence, match in matches.items():
        by_entry.setdefault(match and (match.bug or ""), []).append(occurrence)
    bugs: list[Bug] = []
    for name, occurrences in by_entry.items():
        # An entry for a bug is one bug by its author's word. The entries of format 1 are not.
        for found in [Group(occurrences)] if name else group(occurrences):
            own = filter(None, map(matches.get, found.occurrences))
            known = "; ".join(dict.fromkeys(match.reason for match in own)) or None
            unique = _unused(name or found.id, [bug.id for bug in bugs], baseline, bool(name))
            study = best_study(found.occurrences, studied) or Study.without_a_run(found.example)
            if name and not study.needs:  # The entry was written from a study of its own.
                entry = next(entry for entry in baseline.entries if entry.bug == name)
                proved = with_role([*entry.conditions, *entry.one_of], Role.TRIGGER)
                title = _title(found, replace(study, needs=proved))
            else:
                title = _title(found, study)
            like = resembled(found, regressions or catalogue(), verdicts)
            bugs.append(_bug(unique, title, found, study, like, known))
    return sorted(bugs, key=_place_in_the_report)


def _place_in_the_report(bug: Bug) -> tuple[int, ...]:
    return bug.severity.rank, bug.known is not None, bug.inherited, harm_of(bug.finding)


def _title(found: Group, study: Study) -> str:
    """A condition is named only if the bug went without it."""
    one_of = found.one_of if found.one_of & study.needs else frozenset()
    return title_of(study.example, found.occurrences, found.conditions & study.needs, one_of)


def _bug(
    name: str, title: str, found: Group, study: Study, like: Regression | None, known: str | None
) -> Bug:
    example, pattern, needs = study.example, found.pattern, found.conditions & study.needs
    scenarios = [shown for shown in found.scenarios if not shown.startswith(f"{VARIATION}/")]
    origin = [] if scenarios else ["It was met while another bug was being shrunk."]
    reasons = (occurrence.result.reason or "" for occurrence in found.occurrences)
    changes = [reason for reason in reasons if reason.startswith("changed:") and known is None]
    return Bug(
        name,
        example.finding.kind,
        title,
        example.evidence,
        example.place,
        scenarios,
        inherited=study.inherited_from is not None,
        inherited_from=study.inherited_from,
        cause=study.cause,
        producer=study.producer,
        scenario=replace(example.result.scenario, name=name),
        timeline=example.result.timeline,
        needs=in_words(needs),
        symptoms=list(pattern.symptoms),
        conditions=sorted(condition.value for condition in pattern.conditions),
        one_of=sorted(condition.value for condition in pattern.one_of),
        remarks=[*changes[:1], *origin, *study.remarks],
        flag=study.flag,
        script_text=study.script,
        script_shows=study.script_shows,
        reproduced=study.reproduced,
        tries=study.tries,
        known=known,
        occurrences=found.occurrences,
        **likeness(like),
    )


def best_study(
    occurrences: Iterable[Occurrence], studied: Mapping[Occurrence, Study | None]
) -> Study | None:
    """The study with the worst symptom and the plainest example, if any has been made."""

    def rank(study: Study) -> tuple[int, ...]:
        return harm_of(study.example.finding), len(study.conditions), study.example.finding.step

    return min(filter(None, map(studied.get, occurrences)), key=rank, default=None)


def with_commands(bugs: Iterable[Bug], entries: Iterable[Entry]) -> list[Bug]:
    """Gives each bug the command that runs its plainest scenario again."""
    again = {entry.result.id: entry.again for entry in entries}
    return [
        replace(bug, again=bug.again or again.get(bug.scenarios[0])) if bug.scenarios else bug
        for bug in bugs
    ]


def with_bugs(report: Report) -> Report:
    """Version 0.1.0 wrote no bugs, so its results are grouped when they are read."""
    if report.bugs:
        return report
    bugs = []
    for verdict in (Verdict.FAIL, Verdict.KNOWN):
        occurrences = occurrences_in(entry.result for entry in report.with_verdict(verdict))
        for bug in bugs_of(dict.fromkeys(occurrences), Baseline()):
            reason = Group(bug.occurrences).example.result.reason or "known"
            bugs.append(replace(bug, known=reason) if verdict is Verdict.KNOWN else bug)
    return replace(report, bugs=with_commands(bugs, report.entries))


def _unused(name: str, taken: Sequence[str], baseline: Baseline, is_an_entrys: bool) -> str:
    others = [*taken, *(() if is_an_entrys else (entry.bug for entry in baseline.entries))]
    names = [name, *(f"{name}-{n}" for n in range(2, len(others) + 2))]
    return next(candidate for candidate in names if candidate not in others)
