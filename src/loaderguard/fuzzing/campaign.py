"""Merges the messages of every search, on whichever host, and writes each failure as it comes."""

from collections import Counter
from pathlib import Path
from typing import assert_never

from ..files.baseline import Baseline
from ..files.report import Report
from ..findings import Result, Verdict
from ..judge.status import Status, status_of
from ..render.text import escape
from ..run.guard import Guard
from ..triage.bugs import Cause, causes_of
from ..triage.reporting import entry_for, report_of
from ..triage.reproductions import unused_file, write_reproduction
from .coverage import EPOCH_ENDINGS
from .failures import Failure
from .messages import Broke, Found, Message, Progress

DEFAULT_FOLDER = Path("findings")


class Campaign:
    def __init__(self, guard: Guard, seed: int, folder: Path | None, baseline: Baseline) -> None:
        self.baseline = baseline
        self.seed = seed
        self.failures: dict[str, Failure] = {}
        self.counts: Counter[str] = Counter()
        self._aborts: list[str] = []
        self._guard = guard
        self._folder = folder
        self._covered: dict[str, set[str]] = {}
        self._files: dict[str, Path] = {}

    @property
    def played(self) -> int:
        return self.counts["pass"] + self.counts["fail"]

    @property
    def results(self) -> list[Result]:
        return [self.judged(failure) for failure in self.failures.values()]

    @property
    def causes(self) -> list[Cause]:
        standing = [e for e in self.failures.values() if e.judged.verdict is Verdict.FAIL]
        return causes_of({each.occurrence: each.study for each in standing}, self.baseline)

    def judged(self, failure: Failure) -> Result:
        return self.baseline.applied_to(failure.judged)

    def receive(self, message: Message) -> None:
        match message:
            case Progress():
                self.counts.update(message.counts)
                for group, found in message.covered.items():
                    self._covered.setdefault(group, set()).update(found)
            case Found(failure):
                known = self.failures.get(failure.name)
                if known is None or failure.quality >= known.quality:
                    self.failures[failure.name] = failure
                    self._write(failure)
            case Broke(cause):
                self.counts[Verdict.INCONCLUSIVE] += 1
                self._aborts.append(escape(f"{cause}\n"))
            case _:
                assert_never(message)

    def _write(self, failure: Failure) -> None:
        if self._folder is None or self.judged(failure).verdict is Verdict.KNOWN:
            return
        if failure.name not in self._files:
            self._files[failure.name] = unused_file(self._folder, failure.name)
        result, script = failure.result, failure.script.text if failure.script else None
        file = self._files[failure.name]
        write_reproduction(file, result.scenario, result.findings[0], self._guard.target, script)

    def summary(self) -> str:
        size = {group: len(found) for group, found in self._covered.items()}
        others = [
            f"{self.counts[key]} {key.replace('_', ' ')}"
            for key in ("steered_away", "unsupported", "inconclusive")
            if self.counts[key]
        ]
        return "".join(self._aborts) + (
            f"Covered {size.get('step_pairs', 0)} pairs of steps, "
            f"{size.get('epoch_triples', 0)} of {len(EPOCH_ENDINGS) ** 3} runs of three epochs, "
            f"{size.get('configurations', 0)} configurations and "
            f"{size.get('delayed_lines', 0)} delayed lines.\n"
            f"Reached {size.get('lines', 0)} lines of the target's own code, and "
            f"{size.get('interleavings', 0)} interleavings of its threads.\n"
            f"{len(self.causes)} bug(s), from {len(self.failures)} distinct failure(s) "
            f"in {self.played} scenarios"
            + (f" (also {', '.join(others)})" if others else "")
            + f", with seed {self.seed}."
        )

    @property
    def status(self) -> Status:
        return status_of([self.verdict])

    @property
    def verdict(self) -> Verdict:
        verdicts = {each.verdict for each in self.results}
        if Verdict.FAIL in verdicts:
            return Verdict.FAIL
        if Verdict.INCONCLUSIVE in verdicts or self.counts[Verdict.INCONCLUSIVE]:
            return Verdict.INCONCLUSIVE
        return Verdict.PASS if self.played else Verdict.UNSUPPORTED

    def report(self, *, writes: bool = True) -> Report:
        """With `writes`, this also writes the files of each bug."""
        extra = {
            "seed": self.seed,
            "scenarios": self.played,
            "counts": dict(self.counts),
            "covered": {group: sorted(found) for group, found in self._covered.items()},
        }
        files = {name: str(file) for name, file in self._files.items()}
        entries = (
            entry_for(self.judged(each), self._guard, {**each.counts, "file": files.get(key)})
            for key, each in self.failures.items()
        )
        return report_of(self._guard, entries, self.causes, extra, self._folder if writes else None)
