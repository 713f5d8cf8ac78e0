"""All that a report is made from."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .. import __version__
from ..findings import Result, Verdict
from ..guard import Guard
from ..status import Status, status_of

FORMAT = 1
_WORST_FIRST = (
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
    """One regression's results."""

    name: str
    results: Sequence[Result]

    @property
    def verdict(self) -> Verdict:
        return min((each.verdict for each in self.results), key=_WORST_FIRST.index)

    @property
    def detail(self) -> str:
        kinds = sorted({finding.kind for each in self.results for finding in each.findings})
        return tally(self.results) + (f": {', '.join(kinds)}" if kinds else "")


@dataclass(frozen=True)
class Run:
    guard: Guard
    results: Sequence[Result]
    extra: Mapping[str, Any] = field(default_factory=dict)
    """More top-level keys for the JSON report."""
    details: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """More keys for each result, by its id."""

    @property
    def headline(self) -> str:
        if "scenarios" in self.extra:
            return f"{tally(self.results) or 'no failure'} in {self.extra['scenarios']} scenarios"
        return tally(self.results) or "nothing ran"

    @property
    def status(self) -> Status:
        return status_of(each.verdict for each in self.results)

    @property
    def versions(self) -> dict[str, str]:
        found = self.guard.capabilities
        return {"loaderguard": __version__, "python": found.python, **found.frameworks}

    @property
    def remarks(self) -> list[str]:
        stale = [f"In the baseline: {each}" for each in self.extra.get("stale_baseline", ())]
        return [*filter(None, [self.guard.capabilities.caveat]), *stale]

    @property
    def rows(self) -> list[Row]:
        names = dict.fromkeys(result.regression for result in self.results)
        return [Row(n, [each for each in self.results if each.regression == n]) for n in names]

    def with_verdict(self, *verdicts: Verdict) -> list[Result]:
        return [each for verdict in verdicts for each in self.results if each.verdict is verdict]

    def to_json(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "target": self.guard.target.name,
            "like": self.guard.target.like,
            "versions": self.versions,
            "caveat": self.guard.capabilities.caveat,
            **self.extra,
            "results": [
                {**self.details.get(each.id, {}), **each.to_json()} for each in self.results
            ],
        }
