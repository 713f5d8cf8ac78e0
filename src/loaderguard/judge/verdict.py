"""From a history to its verdict."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..findings import Finding, Rule, Verdict
from ..protocol import events
from ..steps import CompareValues
from .checkers import CHECKERS, Checker
from .checkers.delivery import check_delivery
from .history import GaveUp, History
from .provocation import not_provoked
from .shortage import shortage_in

_STAND_ALONE = (
    *(Rule.DRAWS, Rule.VALUES, Rule.HOOKS, Rule.EPOCH_NUMBER, Rule.RESEEDS, Rule.SHARED_FILE),
    *(Rule.DTYPE, Rule.IGNORED_OPTION, Rule.NOT_UNWOUND, Rule.READ_KILLED),
)
_OF_SHUFFLING = (Rule.NOT_SHUFFLED, Rule.RESHUFFLE, Rule.SEED_IGNORED)
"""Wrong batches are no cause of any of these, and so must not hide them."""


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    findings: list[Finding] = field(default_factory=list)
    """In the order of the steps."""
    reason: str | None = None


def judge(history: History, checkers: Sequence[Checker] = CHECKERS) -> Judgement:
    if no_group := history.first(events.NoGroup):
        return Judgement(Verdict.INCONCLUSIVE, reason=f"gloo cannot start: {no_group.message}")
    findings, crashes = _check(history, checkers) if history.has(events.Loaded) else ([], None)
    inconclusive = crashes or _why_inconclusive(history)
    missing = None if findings or inconclusive else not_provoked(history)
    if (findings or inconclusive or missing) and (shortage := shortage_in(history)):
        return Judgement(Verdict.INCONCLUSIVE, reason=shortage)
    if findings:
        return Judgement(Verdict.FAIL, findings, crashes)
    if inconclusive:
        return Judgement(Verdict.INCONCLUSIVE, reason=inconclusive)
    return Judgement(Verdict.UNSUPPORTED if missing else Verdict.PASS, reason=missing)


def _check(history: History, checkers: Sequence[Checker]) -> tuple[list[Finding], str | None]:
    """A checker that raises loses only what it would have found."""
    findings: list[Finding] = []
    crashes = []
    for checker in checkers:
        try:
            taken = {(found.step, _topic_of(found)) for found in findings}
            for finding in checker(history):
                if (finding.step, _topic_of(finding)) not in taken:
                    findings.append(finding)
                if checker is not check_delivery:  # That one tells its own findings apart.
                    taken.add((finding.step, _topic_of(finding)))
        except Exception as error:
            crashes.append(f"loaderguard's own {checker.__name__} raised {error!r}")
    # That step reads with no workers, and what goes wrong there is for a scenario with none.
    own = [found for found in findings if history.program[found.step] != CompareValues()]
    return sorted(own, key=lambda finding: finding.step), "; ".join(crashes) or None


def _topic_of(finding: Finding) -> object:
    """A step keeps its first finding on each topic, as the others would follow from that one."""
    if finding.rule in _STAND_ALONE:
        return finding.rule, finding.rule is Rule.IGNORED_OPTION and finding.details.subject
    if finding.rule in _OF_SHUFFLING:
        return _OF_SHUFFLING
    return finding.kind


def _why_inconclusive(history: History) -> str | None:
    if gave_up := history.first(GaveUp):
        return gave_up.reason
    if not history.has(events.Loaded):
        return "the target loaded in the preflight, but not this time"
    return None
