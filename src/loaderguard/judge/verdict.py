"""From a history to its verdict."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..findings import Finding, Verdict
from ..steps import Delay, StopStart
from ..subject import events
from ..subject.folder import line_gate
from .checkers import CHECKERS, Checker
from .history import GaveUp, History, NoWorkerToKill

_AMPLE_SHM = 1 << 30
_NO_ROOM = ("No space left on device", "insufficient shared memory", "out of shared memory")


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    findings: list[Finding] = field(default_factory=list)
    """At most one of each kind for each step, in the order of the steps."""
    reason: str | None = None


def judge(history: History, checkers: Sequence[Checker] = CHECKERS) -> Judgement:
    findings, crashes = _check(history, checkers) if history.has(events.Loaded) else ([], None)
    if findings and _ran_out_of_room(history):
        reason = "the disk or /dev/shm is full; give it 1 GiB or more"
        return Judgement(Verdict.INCONCLUSIVE, reason=reason)
    if findings:
        return Judgement(Verdict.FAIL, findings, crashes)
    if doubt := crashes or _doubt(history):
        return Judgement(Verdict.INCONCLUSIVE, reason=doubt)
    if missing := _not_provoked(history):
        return Judgement(Verdict.UNSUPPORTED, reason=missing)
    return Judgement(Verdict.PASS, reason=_unreached_delay(history))


def _check(history: History, checkers: Sequence[Checker]) -> tuple[list[Finding], str | None]:
    """A checker that raises loses only what it would have found."""
    findings: dict[object, Finding] = {}
    crashes = []
    for checker in checkers:
        try:
            for finding in checker(history):
                findings.setdefault((finding.step, finding.kind), finding)
        except Exception as error:
            crashes.append(f"loaderguard's own {checker.__name__} raised {error!r}")
    return sorted(findings.values(), key=lambda each: each.step), "; ".join(crashes) or None


def _ran_out_of_room(history: History) -> bool:
    """A container's /dev/shm is 64 MB unless it asks for more, which is no fault of the loader."""
    said = [history.printed(), *(each.full_text for each in history.all(events.Raised))]
    if any("Bus error" in text for text in said):  # A page of shared memory could not be backed.
        return history.shared_memory_bytes < _AMPLE_SHM
    return any(words in text for text in said for words in _NO_ROOM)


def _doubt(history: History) -> str | None:
    if gave_up := history.first(GaveUp):
        return gave_up.reason
    if not history.has(events.Loaded):
        return "the target loaded in the preflight, but not this time"
    return None


def _not_provoked(history: History) -> str | None:
    dataset = history.scenario.dataset
    if history.has(NoWorkerToKill):
        return "no worker process is there to kill"
    if history.scenario.has(StopStart) and not history.has(events.StartStopped):
        return "the consumer's thread starts no worker process for an epoch"
    if dataset.exiting and not history.has(events.WorkerDied):
        return "no worker process is there to end"
    if dataset.epoch_aware and not history.has(events.EpochSet):
        return "the loader passes no set_epoch on to its dataset"
    return None


def _unreached_delay(history: History) -> str | None:
    reached = {event.gate for event in history.all(events.Held)}
    for number, step in enumerate(history.program):
        if isinstance(step, Delay) and line_gate(number) not in reached:
            return f"no thread reached {step.file}:{step.line}; has the code moved?"
    return None
