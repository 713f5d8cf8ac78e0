"""Each finding as an occurrence of a bug: what went wrong, where, and under which conditions."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from .. import steps
from ..core.conditions import Condition, Role
from ..findings import Finding, Kind, Result, Rule
from .conditions import Conditions, conditions_at, with_role
from .lifecycle import printed_in_words
from .signatures import Signature, is_a_native_crash, signatures_of
from .tracebacks import tracebacks_in

_DIED_OF_IT = re.compile(
    r"^(Exception in (thread|callback)|Process \S+:|Fatal Python|terminate called)", re.M
)
_MAKE_A_READ_RAISE = {
    *(Condition.RAISES, Condition.HOOK_RAISES, Condition.BLANK, Condition.UNPICKLABLE_SAMPLE),
    *(Condition.TIMEOUT, Condition.WORKER_DIES, Condition.CTRL_C, Condition.SIGTERM),
}


@dataclass(frozen=True, eq=False)
class Occurrence:
    result: Result
    finding: Finding
    signature: Signature
    keys: tuple[str, ...]
    """What it has in common with other occurrences of its bug in one run. The first is its own."""
    conditions: Conditions = frozenset()
    side_effects: tuple[Finding, ...] = ()
    """Other findings of the result that are part of this one."""
    dead_thread: str | None = None
    """The thread that died of the error that the scenario provoked, and told nobody."""

    @property
    def identity(self) -> tuple[int, int, str]:
        """The same each time that one result is read, and another for a second run's result."""
        return id(self.finding), self.finding.step, self.symptoms[0]

    @property
    def symptoms(self) -> tuple[str, ...]:
        return tuple(f"{self.finding.kind}: {symptom}" for symptom in self.signature.symptoms)

    @property
    def has_its_own_place(self) -> bool:
        return self.signature.has_its_own_place

    @property
    def triggers(self) -> Conditions:
        return with_role(self.conditions, Role.TRIGGER)

    @property
    def step(self) -> steps.Step:
        return self.result.scenario.program[self.finding.step]

    @property
    def place(self) -> str | None:
        """A printed traceback has its own, which need not be that of the finding's first."""
        printed = self.signature.printed
        return (printed and not is_a_native_crash(printed) and printed.place) or self.finding.place

    @property
    def evidence(self) -> Finding:
        """The finding, with only this occurrence's traceback if it has several."""
        finding, printed = self.finding, list(self.finding.details.printed)
        if finding.rule is not Rule.TRACEBACK or self.signature.printed is None or not printed[1:]:
            return finding
        own = dict(zip(printed, tracebacks_in(finding.output or ""), strict=False))
        if (traceback := own.get(self.signature.printed)) is None:  # The output has been cut.
            return finding
        stacks = finding.stacks if self.signature.printed == printed[0] else []
        return replace(
            finding, message=printed_in_words(traceback), output=traceback.text, stacks=stacks
        )

    def again_in(self, result: Result) -> "Occurrence | None":
        """The same symptom in another run of the same target."""
        return next((new for new in occurrences_in([result]) if self.keys[0] in new.keys), None)


def occurrences_in(results: Iterable[Result]) -> list[Occurrence]:
    return [occurrence for result in results for occurrence in _of_result(result)]


def _of_result(result: Result) -> list[Occurrence]:
    found, program = [], result.scenario.program
    for finding in result.findings:
        conditions = conditions_at(result.scenario, finding.step)
        for signature in signatures_of(finding, program[finding.step]):
            # A reset is one of several ways to reach such a place, and a leak check repeats epochs.
            is_incidental = signature.has_its_own_place or finding.kind is Kind.LEAK
            holding = conditions - {Condition.NEW_EPOCH} if is_incidental else conditions
            keys = tuple(signature.keys or signature.symptoms)
            found.append(Occurrence(result, finding, signature, keys, holding))
    found = _with_dead_thread([_with_causes(occurrence, found) for occurrence in found])
    side_effects = [finding for occurrence in found for finding in occurrence.side_effects]
    return [occurrence for occurrence in found if occurrence.finding not in side_effects]


def _with_causes(occurrence: Occurrence, others: list[Occurrence]) -> Occurrence:
    """A thread, callback or worker that dies leaves `next()` to hang, or to wait and raise."""
    finding, program = occurrence.finding, occurrence.result.scenario.program
    has_raised, hangs = finding.rule is Rule.UNPROVOKED_ERROR, finding.kind is Kind.HANG
    if has_raised and isinstance(occurrence.step, steps.Fork):
        # This step raises for the exit status of a child that has crashed.
        crashes = [other.keys[0] for other in others if other.finding.rule is Rule.NATIVE_CRASH]
        return replace(occurrence, keys=(*occurrence.keys, *crashes))
    if not isinstance(occurrence.step, steps.Next | steps.Finish) or not (hangs or has_raised):
        return occurrence
    began = max((at for at in range(finding.step) if program[at].starts_epoch), default=0)
    printed = [
        other
        for other in others
        if other.finding.rule in (Rule.TRACEBACK, Rule.NATIVE_CRASH)
        and began <= other.finding.step <= finding.step
    ]
    # A forked child that fails as it shuts its parent's loader down can also leave it hanging.
    causes = [
        other.keys[0]
        for other in printed
        if _DIED_OF_IT.search(other.finding.output or "")
        or (hangs and isinstance(other.step, steps.Fork))
    ]
    waits = [
        other.finding
        for other in others
        if other.finding.kind is Kind.STALL and other.finding.step == finding.step
    ]
    return replace(occurrence, keys=(*occurrence.keys, *causes), side_effects=tuple(waits))


def _with_dead_thread(found: list[Occurrence]) -> list[Occurrence]:
    """An error that nothing provoked is a bug of its own, whichever thread it ends."""
    for victim in found:
        name = victim.finding.details.dead_thread
        if name and victim.conditions & _MAKE_A_READ_RAISE:
            heading = (victim.finding.output or "").partition("\n")[0]
            return [
                replace(occurrence, dead_thread=name)
                if occurrence is victim or _prints(occurrence, heading)
                else occurrence
                for occurrence in found
            ]
    return found


def _prints(occurrence: Occurrence, heading: str) -> bool:
    finding = occurrence.finding
    is_one_traceback = len(finding.details.printed) == 1
    return is_one_traceback and (finding.output or "").startswith(heading)
