"""A run's report as plain data, from which every other form is rendered."""

import functools
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import msgspec

from ..core.severity import Severity
from ..core.timeline import Mark
from ..findings import Finding, Result, Verdict
from ..judge.audit.position import Position
from ..judge.audit.summary import LoaderSummary
from ..judge.features import remarks_on
from ..judge.status import Status, status_of
from .bug import Bug, StoredBug, bug_from
from .legacy.reports import upgrade
from .reading import Invalid, errors_in, read_json, require_format
from .scenario_file import StoredScenario
from .schema import validated
from .sweep_count import SweepCount

FORMAT = 1
LARGEST_MIB = 256
WORST_FIRST = (
    Verdict.FAIL,
    Verdict.INCONCLUSIVE,
    Verdict.KNOWN,
    Verdict.PASS,
    Verdict.UNSUPPORTED,
)


def tally(results: Iterable[Result]) -> str:
    counts = Counter(result.verdict for result in results)
    return ", ".join(f"{counts[verdict]} {verdict}" for verdict in Verdict if counts[verdict])


@dataclass(frozen=True)
class Row:
    """One regression's results, or one sweep's."""

    name: str
    results: Sequence[Result]
    sweep: SweepCount | None = None

    @property
    def verdict(self) -> Verdict:
        counted = [self.sweep.verdict] if self.sweep else []
        return min([*counted, *(result.verdict for result in self.results)], key=WORST_FIRST.index)

    @property
    def detail(self) -> str:
        kinds = sorted({finding.kind for result in self.results for finding in result.findings})
        counts = self.sweep.detail if self.sweep else tally(self.results)
        return counts + (f": {', '.join(kinds)}" if kinds else "")


@dataclass(frozen=True)
class Entry:
    """A result, with what only the run that made it can know."""

    result: Result
    again: str | None = None
    """The command that runs it again."""
    extra: Mapping[str, Any] = field(default_factory=dict)
    """More keys for the JSON."""

    def to_json(self) -> dict[str, Any]:
        return {
            **self.extra,
            **self.result.to_json(for_a_report=True),
            **({"again": self.again} if self.again else {}),
        }


@dataclass(frozen=True)
class Report:
    target: str
    like: str | None
    versions: Mapping[str, str]
    caveat: str | None
    entries: Sequence[Entry]
    extra: Mapping[str, Any] = field(default_factory=dict)
    """More top-level keys for the JSON. A `summary` takes the place of the count of verdicts."""
    bugs: Sequence[Bug] = ()
    """By severity. Within one, the target's own come first, then inherited and known ones."""

    @property
    def new_bugs(self) -> list[Bug]:
        return [bug for bug in self.bugs if bug.known is None]

    @property
    def fail_on(self) -> Severity:
        return Severity(self.extra.get("fail_on", Severity.LOW))

    @property
    def failing_bugs(self) -> list[Bug]:
        return [bug for bug in self.new_bugs if bug.severity.reaches(self.fail_on)]

    @functools.cached_property
    def tolerated(self) -> set[str]:
        """The ids of the results that fail only by bugs below `fail_on`."""
        shown = {name for bug in self.new_bugs for name in bug.scenarios}
        return shown - {name for bug in self.failing_bugs for name in bug.scenarios}

    @property
    def notes(self) -> list[Bug]:
        """What an audit has seen that may be meant."""
        return [bug_from(note) for note in validated(self.extra.get("notes", []), list[StoredBug])]

    @property
    def loaders(self) -> list[LoaderSummary]:
        return validated(self.extra.get("loaders", []), list[LoaderSummary])

    @property
    def positions(self) -> list[Position]:
        """Where an audited job stopped in its data."""
        return validated(self.extra.get("positions", []), list[Position])

    @property
    def unchecked(self) -> list[str]:
        return list(self.extra.get("unchecked", ()))

    @property
    def masked(self) -> Mapping[str, str]:
        """The id of each scenario that stays unchecked, with that of the bug in its way."""
        return dict(self.extra.get("masked", {}))

    @property
    def results(self) -> list[Result]:
        return [entry.result for entry in self.entries]

    @property
    def sweeps(self) -> list[SweepCount]:
        return msgspec.convert(self.extra.get("sweeps", []), list[SweepCount])

    @property
    def _verdicts(self) -> list[Verdict]:
        return [
            *(result.verdict for result in self.results),
            *(sweep.verdict for sweep in self.sweeps),
        ]

    @property
    def headline(self) -> str:
        if "summary" in self.extra:
            return str(self.extra["summary"])
        if "scenarios" in self.extra:
            return f"{tally(self.results) or 'no failure'} in {self.extra['scenarios']} scenarios"
        cases = sum(sweep.cases - sweep.not_run for sweep in self.sweeps)
        parts = [tally(self.results), f"{cases} cases swept" if cases else ""]
        if self.masked:
            parts.append(f"{len(self.masked)} unchecked behind a bug")
        if left_out := self.extra.get("left_out"):
            parts.append(f"-x left {left_out} scenarios and sweeps unchecked")
        return "; ".join(filter(None, parts)) or "nothing ran"

    @property
    def status(self) -> Status:
        if self.failing_bugs or self.extra.get("missing_features"):
            return Status.FINDINGS
        verdicts = [
            Verdict.KNOWN if result.id in self.tolerated else result.verdict
            for result in self.results
        ]
        return status_of([*verdicts, *(sweep.verdict for sweep in self.sweeps)])

    @property
    def interrupted(self) -> bool:
        return bool(self.extra.get("interrupted"))

    @property
    def checked_nothing(self) -> bool:
        """A campaign counts the scenarios that pass, and an audit has checks in their place."""
        verdicts = self._verdicts
        verdicts += (Verdict(check["verdict"]) for check in self.extra.get("checks", ()))
        ran = any(verdict.was_run for verdict in verdicts) or self.extra.get("scenarios")
        return not (ran or self.bugs or "job_status" in self.extra)

    @property
    def exit_status(self) -> int:
        """The status that the run ended with. Older reports did not store it."""
        if "exit_status" in self.extra:
            return int(self.extra["exit_status"])
        if self.results or self.new_bugs:
            return self.status
        return int(self.extra.get("job_status") or 0)

    @property
    def remarks(self) -> list[str]:
        stale = [f"In the baseline: {entry}" for entry in self.extra.get("stale_baseline", ())]
        error = self.extra.get("error") and f"The run ended early: {self.extra['error']}"
        return [*filter(None, [error, self.caveat]), *self.about_the_target, *stale]

    @property
    def about_the_target(self) -> list[str]:
        lists = (self.extra.get(key, ()) for key in ("lost", "missing_features", "hints"))
        return remarks_on(self.like, *lists)

    @property
    def rows(self) -> list[Row]:
        groups: dict[str, list[Result]] = {}
        for result in self.results:
            groups.setdefault(result.regression, []).append(result)
        swept = [Row(sweep.name, groups.pop(sweep.name, []), sweep) for sweep in self.sweeps]
        return [*(Row(name, results) for name, results in groups.items()), *swept]

    def with_verdict(self, *verdicts: Verdict) -> list[Entry]:
        return [
            entry
            for verdict in verdicts
            for entry in self.entries
            if entry.result.verdict is verdict
        ]

    def to_json(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "target": self.target,
            "like": self.like,
            "versions": dict(self.versions),
            "caveat": self.caveat,
            **self.extra,
            "bugs": [bug.to_json() for bug in self.bugs],
            "results": [entry.to_json() for entry in self.entries],
        }

    @classmethod
    def load(cls, path: Path) -> Self:
        with errors_in(path):
            data = read_report(path)
            stored = validated(data, _StoredReport)
        entries = [
            result.entry(_others(raw, "id", *result.__struct_fields__))
            for result, raw in zip(stored.results, data["results"], strict=True)
        ]
        extra = _others(data, "format", "target", "like", "versions", "caveat", "results", "bugs")
        bugs = [bug_from(bug) for bug in stored.bugs]
        return cls(stored.target, stored.like, stored.versions, stored.caveat, entries, extra, bugs)


def read_report(path: Path) -> dict[str, Any]:
    """The JSON of a report in a format that we know. Its results are not validated yet."""
    data = read_json(path, LARGEST_MIB)
    if not isinstance(data, dict):
        raise Invalid("", "not a report")
    require_format(data, FORMAT)
    if "results" not in data:
        raise Invalid("results", "missing; is this a report that --json wrote?")
    upgrade(data)
    return data


def _others(data: Mapping[str, Any], *known: str) -> dict[str, Any]:
    return {key: value for key, value in data.items() if key not in known}


class _StoredResult(msgspec.Struct):
    regression: str
    verdict: Verdict
    scenario: StoredScenario
    seconds: float = 0.0
    findings: list[Finding] = []
    reason: str | None = None
    timeline: list[Mark] = []
    skipped: float = 0.0
    again: str | None = None

    def __post_init__(self) -> None:
        if self.verdict is Verdict.FAIL and not self.findings:
            raise ValueError("it failed, but has no finding")
        if not all(
            0 <= finding.step < len(self.scenario.scenario().program) for finding in self.findings
        ):
            raise ValueError("a finding is at a step that its scenario does not have")
        if self.findings and (problem := self.scenario.scenario().contradiction()):
            raise ValueError(f"scenario: {problem}")
        if not all(math.isfinite(mark.start + mark.end) for mark in self.timeline):
            raise ValueError("its timeline has a time that is not a finite number")

    def entry(self, extra: Mapping[str, Any]) -> Entry:
        result = Result(
            self.regression,
            self.scenario.scenario(),
            self.verdict,
            self.seconds,
            self.findings,
            self.reason,
            self.timeline,
            self.skipped,
        )
        return Entry(result, self.again, extra)


class _Gone(msgspec.Struct):
    bug: str
    title: str
    retire: str


class _StoredReport(msgspec.Struct):
    target: str
    results: list[_StoredResult]
    bugs: list[StoredBug] = []
    like: str | None = None
    versions: dict[str, str] = {}
    caveat: str | None = None
    stale_baseline: list[str] = []
    scenarios: int = 0
    masked: dict[str, str] = {}
    gone: list[_Gone] = []
    sweeps: list[SweepCount] = []
    lost: list[str] = []
    missing_features: list[str] = []
    hints: list[str] = []
    fail_on: Severity = Severity.LOW
    exit_status: int = 0
    interrupted: bool = False
    job_status: int | None = None
    notes: list[StoredBug] = []
    loaders: list[LoaderSummary] = []
    positions: list[Position] = []
    unchecked: list[str] = []
