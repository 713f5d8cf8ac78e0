"""Which bugs came, changed and went between two saved reports."""

import contextlib
import enum
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from ..core import stacks
from ..core.conditions import Role, condition_named
from ..core.details import Details
from ..core.stacks import Frame, Stack
from ..findings import Finding, Kind, Result, Rule, Verdict
from ..judge.conditions import with_role
from ..judge.features import in_words
from ..judge.grouping import Pattern, group
from ..judge.occurrences import Occurrence, occurrences_in
from ..judge.status import Status
from ..judge.titles import title_of
from ..scenario import Scenario
from .reading import errors_in
from .record import Record, Seen
from .report import read_report
from .schema import validated
from .sweep_count import SweepCount

_CONCLUSIVE = (None, Status.CLEAN, Status.FINDINGS)


class Change(enum.Enum):
    BROKE = "Broke"
    CHANGED = "Changed"
    """The scenario has a finding of the same kind, but another thing is wrong, or elsewhere."""
    NEW_BUT_KNOWN = "New, but in the baseline"
    SEEN_IN_NEW_SCENARIOS = "Not new, but in scenarios that the old report lacks"
    FIXED = "Fixed"
    PARTLY_FIXED = "Gone from some scenarios"


@dataclass
class Comparison:
    changes: dict[Change, dict[str, list[str]]] = field(default_factory=dict)
    """For each kind of change, the scenarios of each bug."""
    lost: list[str] = field(default_factory=list)
    """The features that the target no longer has."""
    differences: list[str] = field(default_factory=list)
    """What the loader does in another way, in words."""
    no_longer_checked: list[str] = field(default_factory=list)
    still_passing: int = 0
    still_failing: int = 0
    is_inconclusive: bool = False
    caveat: str | None = None

    @property
    def status(self) -> Status:
        if self.lost or self.differences or {Change.BROKE, Change.CHANGED} & set(self.changes):
            return Status.FINDINGS
        return Status.INCONCLUSIVE if self.is_inconclusive else Status.CLEAN

    def note(self, change: Change, bug: str, scenario: str) -> None:
        scenarios = self.changes.setdefault(change, {}).setdefault(bug, [])
        if scenario not in scenarios[-1:]:
            scenarios.append(scenario)


class _Finding(msgspec.Struct):
    kind: str
    message: str = ""
    step: int = 0
    place: str | None = None
    rule: str | None = None
    details: Any = None
    stacks: list[Stack] = []
    output: str | None = None


class _Result(msgspec.Struct):
    """Only what a comparison needs, so that reports with steps that we do not know still open."""

    id: str
    verdict: Verdict
    findings: list[_Finding] = []
    scenario: Any = None


class _Bug(msgspec.Struct):
    kind: str
    title: str
    id: str = ""
    scenarios: list[str] = []
    symptoms: list[str] = []
    conditions: list[str] = []
    one_of: list[str] = []


class _Facts(msgspec.Struct):
    versions: dict[str, str]
    cases: list[Seen]


class _Report(msgspec.Struct):
    results: list[_Result]
    bugs: list[_Bug] = []
    target: Any = None
    overrides: Any = None
    features: list[str] | None = None
    lost: list[str] = []
    sweeps: list[SweepCount] = []
    interrupted: bool = False
    exit_status: int | None = None
    record: _Facts | None = None


@dataclass(frozen=True)
class _Seen:
    """An occurrence, or as much as can be read of a finding that this version does not know."""

    kind: str
    bug: str
    symptoms: Sequence[str] = ()
    occurrence: Occurrence | None = None


class _Run:
    def __init__(self, report: _Report) -> None:
        self.results = {result.id: result for result in report.results}
        self.patterns: list[Pattern] = []
        found = {
            result.id: _occurrences(result) for result in self.results.values() if result.findings
        }
        titles = dict(self._titles(report.bugs, found))
        self.seen = {
            name: [
                _Seen(occurrence.finding.kind, titles[occurrence], occurrence.symptoms, occurrence)
                for occurrence in occurrences
            ]
            or [
                _Seen(finding.kind, f"{finding.kind}: {finding.message}")
                for finding in self.results[name].findings
            ]
            for name, occurrences in found.items()
        }

    def _titles(
        self, bugs: Sequence[_Bug], found: Mapping[str, list[Occurrence]]
    ) -> Iterator[tuple[Occurrence, str]]:
        """A report's own bugs have been shrunk, so they are used where it has them."""
        rest = dict.fromkeys(itertools.chain(*found.values()))
        for bug in bugs:
            with contextlib.suppress(ValueError):  # A later version may have more conditions.
                needs = (
                    frozenset(map(condition_named, names)) for names in (bug.conditions, bug.one_of)
                )
                pattern = Pattern(bug.symptoms, *needs)
                self.patterns.append(pattern)
                for occurrence in (seen for name in bug.scenarios for seen in found.get(name, ())):
                    if occurrence in rest and pattern.covers(occurrence):
                        del rest[occurrence]
                        yield occurrence, f"{bug.kind}: {bug.title}"
        for new_bug in group(rest):
            self.patterns.append(new_bug.pattern)
            example, triggers = new_bug.example, with_role(new_bug.conditions, Role.TRIGGER)
            title = f"{example.finding.kind}: {title_of(example, new_bug.occurrences, triggers)}"
            yield from ((occurrence, title) for occurrence in new_bug.occurrences)


def compare(old_file: Path, new_file: Path) -> Comparison:
    reports = [_load(old_file), _load(new_file)]
    reports[1].results += _no_longer_failing(*reports)
    old, new = map(_Run, reports)
    comparison = Comparison(lost=_newly_lost(*reports))
    for name in {**old.results, **new.results}:
        before, after = old.results.get(name), new.results.get(name)
        if after is not None and after.verdict.was_run:
            _compare_scenario(comparison, name, old, new)
        elif before is not None and before.verdict.was_run:
            comparison.no_longer_checked.append(f"{name}: {after.verdict if after else 'absent'}")
    _set_apart_the_partly_fixed(comparison, old, new)
    verdicts = [result.verdict for result in new.results.values()]
    verdicts += (sweep.verdict for sweep in reports[1].sweeps)
    checked_nothing = bool(old.results or new.results) and not any(
        verdict.was_run for verdict in verdicts
    )
    ended_early = reports[1].interrupted or reports[1].exit_status not in _CONCLUSIVE
    if ended_early:
        comparison.caveat = f"{new_file} is of a run that was cut short or inconclusive."
    comparison.is_inconclusive = ended_early or checked_nothing or Verdict.INCONCLUSIVE in verdicts
    _compare_jobs(comparison, *reports)
    _compare_facts(comparison, reports[0].record, reports[1].record)
    return comparison


def _compare_facts(comparison: Comparison, old: _Facts | None, new: _Facts | None) -> None:
    if old is None or new is None:
        return
    record = Record().updated(old.cases, old.versions, whole=True)
    if found := record.differences_in(new.cases, record.room_on(new.versions)):
        lines = [*map(str, found), *filter(None, [record.other_versions(new.versions)])]
        comparison.differences = lines


def _no_longer_failing(old: _Report, new: _Report) -> list[_Result]:
    """A sweep lists no case that passes. If it has passed whole, so have those that had failed."""
    sizes = {sweep.name: sweep.cases for sweep in old.sweeps}
    clean = {
        sweep.name
        for sweep in new.sweeps
        if sweep.passed + sweep.unsupported == sweep.cases >= sizes.get(sweep.name, math.inf)
    }
    unlisted = {result.id for result in old.results} - {result.id for result in new.results}
    return [_Result(name, Verdict.PASS) for name in unlisted if name.partition("/")[0] in clean]


def _compare_jobs(comparison: Comparison, old: _Report, new: _Report) -> None:
    """The bugs of `audit` and `watch` have no scenarios, so they go by their ids."""
    before, after = (
        {bug.id: bug for bug in report.bugs if not (report.results or report.sweeps)}
        for report in (old, new)
    )
    changes = {Change.BROKE: [bug for name, bug in after.items() if name not in before]}
    if not (comparison.is_inconclusive or new.results):
        changes[Change.FIXED] = [bug for name, bug in before.items() if name not in after]
    for change, bugs in changes.items():
        for bug in bugs:
            comparison.changes.setdefault(change, {})[f"{bug.kind}: {bug.title}"] = []
    comparison.still_failing += len(before.keys() & after.keys())


def _newly_lost(old: _Report, new: _Report) -> list[str]:
    """Two targets that have nothing to do with each other may well differ in their features."""
    if old.features is None or new.features is None:  # Version 0.1.0 lists none.
        return []
    is_the_same = (old.target, old.overrides) == (new.target, new.overrides)
    gone = [feature for feature in old.features if feature not in new.features]
    return [in_words(feature) for feature in gone if is_the_same or feature in new.lost]


def _compare_scenario(comparison: Comparison, name: str, old: _Run, new: _Run) -> None:
    was_run = name in old.results and old.results[name].verdict.was_run
    before, after = old.seen.get(name, []), new.seen.get(name, [])
    first_of_kind = {failure.kind: failure for failure in reversed(before)}
    known = {symptom for failure in before for symptom in failure.symptoms}
    is_the_same = True
    for now in after:
        was = first_of_kind.get(now.kind)
        if was and not (was.symptoms and now.symptoms and known.isdisjoint(now.symptoms)):
            continue
        is_the_same = False
        change, bug = Change.BROKE, now.bug
        if was:
            change, bug = Change.CHANGED, f"{bug} (was {was.symptoms[0]}; is {now.symptoms[0]})"
        if new.results[name].verdict is Verdict.KNOWN:
            change = Change.NEW_BUT_KNOWN
        elif (
            not was_run
            and now.occurrence
            and any(pattern.covers(now.occurrence) for pattern in old.patterns)
        ):
            change = Change.SEEN_IN_NEW_SCENARIOS
        comparison.note(change, bug, name)
    kinds = {failure.kind for failure in after}
    for was in (failure for failure in before if failure.kind not in kinds):
        is_the_same = False
        comparison.note(Change.FIXED, was.bug, name)
    if was_run and is_the_same:
        comparison.still_failing += bool(after)
        comparison.still_passing += not after


def _set_apart_the_partly_fixed(comparison: Comparison, old: _Run, new: _Run) -> None:
    fixed = comparison.changes.pop(Change.FIXED, {})
    still_there = {
        was.bug
        for name, seen in old.seen.items()
        for was in seen
        if any(now.kind == was.kind for now in new.seen.get(name, ()))
    }
    for bug, scenarios in fixed.items():
        change = Change.PARTLY_FIXED if bug in still_there else Change.FIXED
        comparison.changes.setdefault(change, {})[bug] = scenarios


def _occurrences(stored: _Result) -> list[Occurrence]:
    """There are none for a result with a step, kind or rule that this version does not know."""
    with contextlib.suppress(AttributeError, LookupError, TypeError, ValueError):
        regression, _, name = stored.id.partition("/")
        scenario = replace(Scenario.from_json(stored.scenario), name=name)
        findings = [_finding(finding) for finding in stored.findings]
        return occurrences_in([Result(regression, scenario, stored.verdict, findings=findings)])
    return []


def _finding(stored: _Finding) -> Finding:
    file, _, function = (stored.place or "").partition(":")
    at_its_place = Stack("", [Frame(file, 0, function)], role=stacks.Role.CONSUMER, is_main=True)
    return Finding(
        Kind(stored.kind),
        stored.step,
        stored.message,
        stacks=stored.stacks or ([at_its_place] if file else []),
        output=stored.output,
        rule=Rule(stored.rule) if stored.rule else None,
        details=msgspec.convert(stored.details, Details),
    )


def _load(path: Path) -> _Report:
    with errors_in(path):
        return validated(read_report(path), _Report)
