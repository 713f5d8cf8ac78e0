"""What broke, what was fixed and what is unchanged between two saved reports."""

from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from ..findings import Verdict
from ..judge.status import Status
from .reading import errors_in
from .report import read_report
from .schema import validated


class _Finding(msgspec.Struct):
    kind: str
    message: str = ""


class _Result(msgspec.Struct):
    """Only what a comparison needs, so that reports with steps that we do not know still open."""

    id: str
    verdict: Verdict
    findings: list[_Finding] = []


class _Report(msgspec.Struct):
    results: list[_Result]


@dataclass
class Comparison:
    broke: list[str] = field(default_factory=list)
    new_but_known: list[str] = field(default_factory=list)
    fixed: list[str] = field(default_factory=list)
    no_longer_checked: list[str] = field(default_factory=list)
    still_passing: int = 0
    still_failing: int = 0
    in_doubt: bool = False

    @property
    def status(self) -> Status:
        if self.broke:
            return Status.FINDINGS
        return Status.INCONCLUSIVE if self.in_doubt else Status.CLEAN


def compare(old_file: Path, new_file: Path) -> Comparison:
    old, new = _load(old_file), _load(new_file)
    comparison = Comparison()
    for name in {**old, **new}:
        before, after = old.get(name), new.get(name)
        if after is not None and after.verdict.was_played:
            _compare_findings(comparison, before, after)
        elif before is not None and before.verdict.was_played:
            comparison.no_longer_checked.append(f"{name}: {after.verdict if after else 'absent'}")
    verdicts = [each.verdict for each in new.values()]
    checked_nothing = bool(old or new) and not any(each.was_played for each in verdicts)
    comparison.in_doubt = checked_nothing or Verdict.INCONCLUSIVE in verdicts
    return comparison


def _compare_findings(comparison: Comparison, before: _Result | None, after: _Result) -> None:
    old = {each.kind: each.message for each in before.findings} if before else {}
    new = {each.kind: each.message for each in after.findings}
    came = comparison.new_but_known if after.verdict is Verdict.KNOWN else comparison.broke
    came += (f"{after.id}: {kind}: {text}" for kind, text in new.items() if kind not in old)
    comparison.fixed += (f"{after.id}: {k}: {text}" for k, text in old.items() if k not in new)
    if before is not None and before.verdict.was_played and old.keys() == new.keys():
        comparison.still_failing += bool(new)
        comparison.still_passing += not new


def _load(path: Path) -> dict[str, _Result]:
    with errors_in(path):
        return {each.id: each for each in validated(read_report(path), _Report).results}
