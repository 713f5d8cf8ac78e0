"""Merges the messages of every search, on whichever host, and writes each bug as it comes."""

from collections import Counter
from typing import assert_never

from ..files.baseline import Baseline
from ..files.bug import Bug
from ..files.report import Entry, Report
from ..findings import Result, Verdict
from ..judge.status import Status, status_of
from ..render.text import escape
from ..run.session import Session
from ..sweeps.preemptions import LINES, PAIRS, PROFILES, STAGES
from ..triage.bug_folder import BugFolder
from ..triage.bugs import bugs_of
from ..triage.reporting import report_of
from .coverage import EPOCH_ENDINGS
from .failures import Failure
from .messages import Broke, Found, Message, SearchProgress


class Campaign:
    def __init__(
        self, session: Session, seed: int, folder: BugFolder | None, baseline: Baseline
    ) -> None:
        self.baseline = baseline
        self.seed = seed
        self.failures: dict[str, Failure] = {}
        self.counts: Counter[str] = Counter()
        self._errors: list[str] = []
        self._session = session
        self._folder = folder
        self._covered: dict[str, set[str]] = {}
        self._preempted: Counter[str] = Counter()
        self._listed: Counter[str] = Counter()

    @property
    def scenario_count(self) -> int:
        return self.counts["pass"] + self.counts["fail"]

    @property
    def results(self) -> list[Result]:
        return [self.judged(failure) for failure in self.failures.values()]

    @property
    def bugs(self) -> list[Bug]:
        standing = [
            failure for failure in self.failures.values() if failure.judged.verdict is Verdict.FAIL
        ]
        return bugs_of(
            {failure.occurrence: failure.as_reported for failure in standing}, self.baseline
        )

    def judged(self, failure: Failure) -> Result:
        return self.baseline.applied_to(failure.judged)

    def receive(self, message: Message) -> None:
        match message:
            case SearchProgress():
                self.counts.update(message.counts)
                self._preempted.update(message.preempted)
                self._listed.update(message.listed)
                for group, found in message.covered.items():
                    self._covered.setdefault(group, set()).update(found)
            case Found(failure):
                known = self.failures.get(failure.name)
                if known is None or failure.quality >= known.quality:
                    self.failures[failure.name] = failure
                    if self._folder:
                        self.report()
            case Broke(cause):
                self.counts[Verdict.INCONCLUSIVE] += 1
                self._errors.append(cause)
            case _:
                assert_never(message)

    @property
    def status(self) -> Status:
        return status_of([self.verdict])

    @property
    def verdict(self) -> Verdict:
        verdicts = {result.verdict for result in self.results}
        if Verdict.FAIL in verdicts:
            return Verdict.FAIL
        if Verdict.INCONCLUSIVE in verdicts or self.counts[Verdict.INCONCLUSIVE]:
            return Verdict.INCONCLUSIVE
        return Verdict.PASS if self.scenario_count else Verdict.UNSUPPORTED

    def report(self, *, writes: bool = True) -> Report:
        """With `writes`, this also writes the files of each bug."""
        extra: dict[str, object] = {
            "seed": self.seed,
            "scenarios": self.scenario_count,
            "counts": dict(self.counts),
            "covered": {group: sorted(found) for group, found in self._covered.items()},
            "preemptions": {
                stage: {"run": self._preempted[stage], "of": self._listed[stage]}
                for stage in STAGES
            },
        }
        if self._errors:
            extra["own_errors"] = list(self._errors)
        entries = map(Entry, self.results)
        return report_of(self._session, entries, self.bugs, extra, self._folder if writes else None)


def _preemptions_in(report: Report) -> str:
    stages = report.extra.get("preemptions")  # A report of an earlier release has none.
    if not stages or not stages[PROFILES]["of"]:
        return ""
    lines, pairs = ("{run} of {of}".format(**stages[stage]) for stage in (LINES, PAIRS))
    if any(stage["run"] < stage["of"] for stage in stages.values()):
        ending = "; more seconds would list and run more"
    elif stages[LINES]["of"]:
        ending = ", which is all"
    else:
        return "Preemptions: none, as no run that passed had Python code and a second thread.\n"
    return f"Preemptions: {lines} at one line, and {pairs} at two{ending}.\n"


def summary_of(report: Report) -> str:
    """The closing lines of a campaign."""
    size = Counter({group: len(found) for group, found in report.extra["covered"].items()})
    counts = report.extra["counts"]
    others = [
        f"{counts[key]} {key.replace('_', ' ')}"
        for key in ("steered_away", "unsupported", "inconclusive")
        if counts.get(key)
    ]
    also = f" (also {', '.join(others)})" if others else ""
    return "".join(escape(f"{error}\n") for error in report.extra.get("own_errors", ())) + (
        f"{_preemptions_in(report)}"
        f"Covered {size['step_pairs']} pairs of steps, "
        f"{size['epoch_triples']} of {len(EPOCH_ENDINGS) ** 3} runs of three epochs, "
        f"{size['configurations']} configurations and {size['delayed_lines']} delayed lines.\n"
        f"Reached {size['lines']} lines of the target's own code, and "
        f"{size['interleavings']} interleavings of its threads.\n"
        f"{len(report.bugs)} bug(s), from {len(report.results)} distinct failure(s) "
        f"in {report.extra['scenarios']} scenarios{also}, with seed {report.extra['seed']}."
    )
