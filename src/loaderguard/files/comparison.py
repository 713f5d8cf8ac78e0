"""What broke, what changed and what was fixed between two saved reports."""

import contextlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from ..core.stacks import Frame, Stack
from ..findings import Finding, Kind, Result, Rule, Verdict
from ..judge.status import Status
from ..judge.symptoms import Symptoms, without_incidentals
from ..scenario import Scenario
from .reading import errors_in
from .report import read_report
from .schema import validated

_TOLD_BY_MESSAGE = (Kind.WRONG_DATA, Kind.WRONG_ERROR, Kind.CRASH, Kind.EXIT_NOISE)


class _Finding(msgspec.Struct):
    kind: str
    message: str = ""
    step: int = 0
    received: str | None = None
    place: str | None = None
    rule: str | None = None
    about: list[str] = []


class _Result(msgspec.Struct):
    """Only what a comparison needs, so that reports with steps that we do not know still open."""

    id: str
    verdict: Verdict
    findings: list[_Finding] = []
    scenario: Any = None


class _Report(msgspec.Struct):
    results: list[_Result]


@dataclass
class Comparison:
    broke: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    """The scenario has a finding of the same kind, but another thing is wrong, or elsewhere."""
    new_but_known: list[str] = field(default_factory=list)
    fixed: list[str] = field(default_factory=list)
    no_longer_checked: list[str] = field(default_factory=list)
    still_passing: int = 0
    still_failing: int = 0
    in_doubt: bool = False

    @property
    def status(self) -> Status:
        if self.broke or self.changed:
            return Status.FINDINGS
        return Status.INCONCLUSIVE if self.in_doubt else Status.CLEAN


def compare(old_file: Path, new_file: Path) -> Comparison:
    old, new = _load(old_file), _load(new_file)
    comparison = Comparison()
    for name in {**old, **new}:
        before, after = old.get(name), new.get(name)
        if after is not None and after.verdict.was_played:
            _compare_findings(comparison, before or _Result(name, Verdict.UNSUPPORTED), after)
        elif before is not None and before.verdict.was_played:
            comparison.no_longer_checked.append(f"{name}: {after.verdict if after else 'absent'}")
    verdicts = [each.verdict for each in new.values()]
    checked_nothing = bool(old or new) and not any(each.was_played for each in verdicts)
    comparison.in_doubt = checked_nothing or Verdict.INCONCLUSIVE in verdicts
    return comparison


def _compare_findings(comparison: Comparison, before: _Result, after: _Result) -> None:
    old, new = ({each.kind: each.message for each in r.findings} for r in (before, after))
    came = [f"{after.id}: {kind}: {text}" for kind, text in new.items() if kind not in old]
    went = [f"{after.id}: {kind}: {text}" for kind, text in old.items() if kind not in new]
    changed = [
        f"{after.id}: {kind}: was {was}; is {now}" for kind, was, now in _changes(before, after)
    ]
    if after.verdict is Verdict.KNOWN:
        comparison.new_but_known += came + changed
    else:
        comparison.broke += came
        comparison.changed += changed
    comparison.fixed += went
    if before.verdict.was_played and not (came or went or changed):
        comparison.still_failing += bool(new)
        comparison.still_passing += not new


def _changes(before: _Result, after: _Result) -> list[tuple[str, Symptoms, Symptoms]]:
    if not (before.findings and after.findings):
        return []
    # Version 0.1.0 names few rules. Its messages tell as much, and have kept their words.
    by_message = any(each.rule is None for each in before.findings + after.findings)
    old: dict[Kind, dict[tuple[str | None, str | None], Symptoms]] = {}
    for was in _symptoms(before, by_message):
        same = old.setdefault(was.kind, {}).get((was.step, was.place), was)
        old[was.kind][was.step, was.place] = replace(was, what=was.what | same.what)
    changes = []
    for now in _symptoms(after, by_message):
        if of_its_kind := old.get(now.kind):
            # A hang is placed by chance in one report and not in the other if only one was busy.
            places = [(now.step, now.place), (now.step, None)]
            fitting = [of_its_kind[each] for each in places if each in of_its_kind]
            fitting = list(of_its_kind.values())[:9] if now.place is None else fitting
            if not any(now.what <= was.what and now.step == was.step for was in fitting):
                changes.append((now.kind.value, next(iter(of_its_kind.values())), now))
    return changes


def _symptoms(stored: _Result, by_message: bool) -> list[Symptoms]:
    """There are none for a result with a step, kind or rule that this version does not know."""
    with contextlib.suppress(AttributeError, LookupError, TypeError, ValueError):
        result = Result("", Scenario.from_json(stored.scenario), stored.verdict)
        return [_symptoms_of(each, result, by_message) for each in stored.findings]
    return []


def _symptoms_of(stored: _Finding, result: Result, by_message: bool) -> Symptoms:
    file, _, function = (stored.place or "").partition(":")
    finding = Finding(
        Kind(stored.kind),
        stored.step,
        stored.message,
        received=stored.received,
        stacks=[Stack("", [Frame(file, 0, function)])] if stored.place else [],
        rule=Rule(stored.rule) if stored.rule else None,
        about=stored.about,
    )
    symptoms = Symptoms.of(finding, result)
    if not by_message:
        return symptoms
    told = without_incidentals(stored.message, words=12)
    return replace(symptoms, what=frozenset([told] if finding.kind in _TOLD_BY_MESSAGE else []))


def _load(path: Path) -> dict[str, _Result]:
    with errors_in(path):
        return {each.id: each for each in validated(read_report(path), _Report).results}
