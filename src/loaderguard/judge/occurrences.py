"""Each finding as an occurrence of a bug: what went wrong, where, and under which conditions."""

import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from .. import steps
from ..core.conditions import Condition, Role
from ..core.stacks import Owner, Stack
from ..findings import Finding, Kind, Result, Rule
from .checkers.clues import Clue
from .conditions import Conditions, conditions_at, with_role
from .history import Resource
from .symptoms import BUSY, DEATH_OF, without_incidentals
from .tracebacks import FATAL_HEADINGS

NATIVE_CRASH, CONSUMER_SPINS = "a native crash", "the consumer spins"
_JOINS = ("join", "_shutdown", "_exit_function", "_python_exit")
_DIED_OF_IT = re.compile(r"^(Exception in thread|Process \S+:|Fatal Python|terminate called)", re.M)
_NOTICED_ANYWHERE = (Rule.DIES_OF_SIGTERM, Rule.NO_RECOVERY, Rule.OLD_ERROR)
"""A signal handler or a poll may notice these first, and each raises another error."""
_MAKE_A_READ_RAISE = {
    *(Condition.RAISES, Condition.HOOK_RAISES, Condition.BLANK, Condition.UNPICKLABLE_SAMPLE),
    *(Condition.TIMEOUT, Condition.WORKER_DIES, Condition.CTRL_C, Condition.SIGTERM),
}
_LOST, _MISPLACED = Rule.SHORT_EPOCH.value, Rule.OUT_OF_ORDER.value
_KEYS_OF_CLUES = {
    Clue.SKIPPED.value: _LOST,
    Clue.ENDED_EARLY.value: _LOST,
    Clue.ONLY_MISSING.value: _LOST,
    Clue.MAY_BE_LATE.value: _MISPLACED,
}


@dataclass(frozen=True, eq=False)
class Occurrence:
    result: Result
    finding: Finding
    symptoms: tuple[str, ...]
    """What a baseline knows it by. Any one will do. They hold no line number, pid or path."""
    keys: tuple[str, ...]
    """What it has in common with other occurrences of its bug in one run. The first is its own."""
    conditions: Conditions = frozenset()
    has_its_own_place: bool = False
    """Whether the place alone names the bug. Many bugs end in the same wait for a batch."""
    side_effects: tuple[Finding, ...] = ()
    """Other findings of the result that are part of this one."""
    dead_thread: str | None = None
    """The thread that died of the error that the scenario provoked, and told nobody."""

    @property
    def triggers(self) -> Conditions:
        return with_role(self.conditions, Role.TRIGGER)

    @property
    def step(self) -> steps.Step:
        return self.result.scenario.program[self.finding.step]

    @property
    def place(self) -> str | None:
        """A printed traceback has its own, which need not be that of the finding's first."""
        _, found, place = self.symptoms[0].partition(" in ")
        return place if found and self.finding.rule is Rule.TRACEBACK else self.finding.place

    def again_in(self, result: Result) -> "Occurrence | None":
        """The same symptom in another play of the same target."""
        return next((each for each in occurrences_in([result]) if self.keys[0] in each.keys), None)


def occurrences_in(results: Iterable[Result]) -> list[Occurrence]:
    return [each for result in results for each in _of_result(result)]


class _Signature(NamedTuple):
    symptoms: Sequence[str]
    keys: Sequence[str] = ()
    """Without these, the symptoms are the keys."""
    has_its_own_place: bool = False


def _of_result(result: Result) -> list[Occurrence]:
    found, program = [], result.scenario.program
    for finding in result.findings:
        conditions = conditions_at(result.scenario, finding.step)
        for symptoms, keys, is_placed in _signatures(finding, program[finding.step]):
            # A reset is one of several ways to reach such a place, and a leak check repeats epochs.
            incidental = {Condition.NEW_EPOCH} if is_placed or finding.kind is Kind.LEAK else set()
            named = tuple(f"{finding.kind}: {each}" for each in symptoms)
            found.append(
                Occurrence(
                    result,
                    finding,
                    named,
                    (*(keys or symptoms),),
                    conditions - incidental,
                    is_placed,
                )
            )
    found = _with_dead_thread([_with_causes(each, found) for each in found])
    side_effects = [finding for each in found for finding in each.side_effects]
    return [each for each in found if each.finding not in side_effects]


def _with_causes(occurrence: Occurrence, others: list[Occurrence]) -> Occurrence:
    """A thread or worker that dies of an error leaves `next()` to hang, or to wait and raise."""
    finding, program = occurrence.finding, occurrence.result.scenario.program
    if not isinstance(occurrence.step, steps.Next | steps.Finish) or not (
        finding.kind is Kind.HANG or finding.rule is Rule.UNPROVOKED_ERROR
    ):
        return occurrence
    began = max((at for at in range(finding.step) if program[at].starts_epoch), default=0)
    deaths = [
        each.keys[0]
        for each in others
        if each.finding.rule is Rule.TRACEBACK
        and began <= each.finding.step <= finding.step
        and _DIED_OF_IT.search(each.finding.output or "")
    ]
    waits = [
        each.finding
        for each in others
        if each.finding.kind is Kind.STALL and each.finding.step == finding.step
    ]
    return replace(occurrence, keys=(*occurrence.keys, *deaths), side_effects=tuple(waits))


def _with_dead_thread(found: list[Occurrence]) -> list[Occurrence]:
    """An error that nothing provoked is a bug of its own, whichever thread it ends."""
    for victim in found:
        name = next((each for each in victim.finding.about if each.startswith(DEATH_OF)), None)
        if name and victim.conditions & _MAKE_A_READ_RAISE:
            heading = (victim.finding.output or "").partition("\n")[0]
            return [
                replace(each, dead_thread=name)
                if each is victim or _prints(each, heading)
                else each
                for each in found
            ]
    return found


def _prints(occurrence: Occurrence, heading: str) -> bool:
    finding = occurrence.finding
    is_one_traceback = finding.rule is Rule.TRACEBACK and len(finding.about) == 1
    return is_one_traceback and (finding.output or "").startswith(heading)


def _signatures(finding: Finding, step: steps.Step) -> list[_Signature]:
    """One finding may hold several tracebacks, or several things that leak."""
    rule = finding.rule
    if finding.kind in (Kind.HANG, Kind.STALL) and rule not in (
        Rule.ENDLESS_READING,
        Rule.SURVIVED,
        Rule.UNSTOPPED,
    ):
        return [_of_a_wait(finding, step)]
    if rule is Rule.TRACEBACK and finding.about:
        names = (NATIVE_CRASH if e.startswith(FATAL_HEADINGS) else e for e in finding.about)
        return [_Signature([name], has_its_own_place=True) for name in dict.fromkeys(names)]
    if finding.kind is Kind.WRONG_ERROR and finding.stacks:
        error = without_incidentals(finding.received or "")
        if rule in _NOTICED_ANYWHERE:
            return [_Signature([str(rule)], [str(rule), error])]
        placed = f"{error}, in {finding.place}" if finding.place else error
        # A type with no message, such as a bare assertion's, says too little without its place.
        return [_Signature([placed], [error if ":" in error else placed])]
    if rule is Rule.CENSUS or (rule is None and finding.message.endswith("pile up")):
        leaking = _what_leaks(finding)  # What piles up together is one leak.
        return [_Signature([each], [each, *leaking]) for each in leaking]
    if finding.kind is Kind.SPIN:
        is_consumer = any(_is_consumer(each) and "(busy)" in each.thread for each in finding.stacks)
        return [_Signature([CONSUMER_SPINS if is_consumer else "the background spins"])]
    if rule is Rule.HOOKS:
        return [_Signature([" ".join(finding.about)])]
    if rule is Rule.DRAWS:
        return [_Signature([f"draws of {' and '.join(finding.about)}"], [rule.value])]
    if rule in (None, Rule.EXIT_STATUS):  # Reports of version 0.1.0 name few rules.
        return [_Signature([without_incidentals(finding.message.partition(", at ")[0], words=12)])]
    clues = [_KEYS_OF_CLUES[each] for each in finding.about if each in _KEYS_OF_CLUES]
    also_lost = [_LOST] if rule is Rule.LOST_AFTER_ERROR else []
    return [_Signature([str(rule)], [str(rule), *clues, *also_lost])]


def _of_a_wait(finding: Finding, step: steps.Step) -> _Signature:
    """Joins in several places are one bug if they wait for the same threads or workers.

    The interpreter's own join at exit is one of those, and has no frame of the loader's.
    """
    consumer, is_busy = _consumer_of(finding), BUSY in finding.about
    own = [each for each in consumer.frames if each.owner is Owner.LOADER]
    # The outermost line is the same for every kind of pool that one iterator may use.
    entry = "the loader" if not own else own[-1].name + ("" if is_busy else f":{own[-1].line}")
    if isinstance(step, steps.Next | steps.Finish) and not _is_joining(consumer):
        where = "is busy" if is_busy else f"waits in {finding.place}"
        return _Signature([f"next() {where}"], [f"next() at {entry}"])
    places = {each.place.name for each in finding.stacks if each.place and each is not consumer}
    awaited = [f"waits for {', '.join(sorted(places))}"] if places else []
    if is_busy:
        symptoms = [f"busy in {entry}"]
    elif own:
        symptoms = [f"stuck in {own[0].name}", *(awaited if _is_joining(consumer) else [])]
    else:
        symptoms = awaited or ["waits outside the loader's code"]
    return _Signature(symptoms, has_its_own_place=True)


def _what_leaks(finding: Finding) -> list[str]:
    """Descriptors and memory grow along with leaked workers, and memory with shared files."""
    named = [each.value for each in Resource if each in finding.message]
    if {Resource.THREADS, Resource.PROCESSES} & set(named):
        return ["threads or processes"]
    if Resource.TASKS in named:
        return [Resource.TASKS.value]
    others = [each for each in named if each not in (Resource.MEMORY, Resource.ITERATORS)]
    return others or [Resource.ITERATORS.value if Resource.ITERATORS in named else "memory"]


def _is_consumer(stack: Stack) -> bool:
    return stack.thread.startswith("consumer, main thread")


def _consumer_of(finding: Finding) -> Stack:
    return next(filter(_is_consumer, finding.stacks), Stack("", []))


def _is_joining(stack: Stack) -> bool:
    called = itertools.takewhile(lambda frame: frame.owner is not Owner.LOADER, stack.frames)
    return any(frame.function in _JOINS for frame in called)
