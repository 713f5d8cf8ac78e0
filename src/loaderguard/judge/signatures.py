"""What makes two findings the same bug.

A signature is made of a finding's rule, details and stacks, and never of its message or of a
stack's label. Baselines store its symptoms and ids are hashed from them, so the strings in this
file are a stored format: rewording one makes a user's known bugs new again.
"""

import itertools
import re
import signal
from collections.abc import Sequence
from typing import NamedTuple

from .. import steps
from ..core.details import Clue, PrintedError
from ..core.stacks import Owner, Stack
from ..findings import Finding, Rule
from .history import Resource
from .tracebacks import FATAL_HEADINGS

NATIVE_CRASH = "a native crash"
_INCIDENTAL = re.compile(
    r"""0x[0-9a-f]+|\d+(?:[, ]+\d+)*|'[^']*'|"[^"]*"|\S*/\S*|\[.*?\]|\{.*?\}"""
)
_JOINS = ("join", "_shutdown", "_exit_function", "_python_exit")
_WAITS = (Rule.DEADLOCK, Rule.DEADLINE, Rule.STALL)
_NOTICED_ANYWHERE = (Rule.DIES_OF_SIGTERM, Rule.NO_RECOVERY, Rule.OLD_ERROR)
"""A signal handler or a poll may notice these first, and each raises another error."""
_LOST, _MISPLACED = Rule.SHORT_EPOCH.value, Rule.OUT_OF_ORDER.value
_KEYS_OF_CLUES = {
    Clue.SKIPPED: _LOST,
    Clue.ENDED_EARLY: _LOST,
    Clue.ONLY_MISSING: _LOST,
    Clue.MAY_BE_LATE: _MISPLACED,
}


class Signature(NamedTuple):
    symptoms: Sequence[str]
    """What a baseline knows the bug by. Any one will do. None has a line number, pid or path."""
    keys: Sequence[str] = ()
    """What the bug's findings in one run have in common. Without keys, the symptoms serve."""
    has_its_own_place: bool = False
    """Whether the place alone names the bug. Many bugs end in the same wait for a batch."""
    printed: PrintedError | None = None
    leaking: str | None = None
    """The part of the finding that the signature is for, if that has several."""


def signatures_of(finding: Finding, step: steps.Step) -> list[Signature]:
    """One finding may hold several tracebacks, or several things that leak."""
    rule, details = finding.rule, finding.details
    if rule in _WAITS:
        return [_of_a_wait(finding, step)]
    if details.printed:
        return _of_tracebacks(details.printed)
    if details.error is not None:
        return [_of_an_error(finding, without_incidentals(details.error))]
    if rule is Rule.CENSUS:
        leaking = _what_leaks(details.resources)  # What piles up together is one leak.
        return [Signature([name], [name, *leaking], leaking=name) for name in leaking]
    if rule is Rule.SPIN:
        return [
            Signature(["the consumer spins" if consumer_spins(finding) else "the background spins"])
        ]
    if rule in (Rule.HOOKS, Rule.IGNORED_OPTION):
        return [Signature([f"{details.subject} {details.hook_problem or 'is ignored'}"])]
    if rule in (Rule.DRAWS, Rule.VALUES):
        return [Signature([f"{rule} of {details.subject}"], [str(rule)])]
    if details.exit_status is not None:
        return [Signature([without_incidentals(name_of_ending(details.exit_status), words=12)])]
    name = str(rule or finding.kind)
    clues = [_KEYS_OF_CLUES[clue] for clue in details.clues if clue in _KEYS_OF_CLUES]
    also_lost = [_LOST] if rule is Rule.LOST_AFTER_ERROR else []
    return [Signature([name], [name, *clues, *also_lost])]


def consumer_spins(finding: Finding) -> bool:
    return any(stack.is_the_consumer and stack.is_busy for stack in finding.stacks)


def is_a_native_crash(printed: PrintedError) -> bool:
    return printed.type.startswith(FATAL_HEADINGS)


def name_of_ending(status: int) -> str:
    if status >= 0:
        return f"the program exited with status {status}"
    names = {number.value: number.name for number in signal.Signals}
    return f"the program was killed by {names.get(-status, f'signal {-status}')}"


def without_incidentals(text: str, words: int = 8) -> str:
    """The first few words of a target's message, less its numbers, paths and quoted values."""
    kept = _INCIDENTAL.sub("", text.partition("\n")[0][:500]).split()
    return ascii(" ".join(kept[:words]))[1:-1]


def _name_of(printed: PrintedError) -> str:
    return NATIVE_CRASH if is_a_native_crash(printed) else str(printed)


def _of_tracebacks(printed: Sequence[PrintedError]) -> list[Signature]:
    """Where the loader's clean-up fails, that of the pool under it often fails in the same way."""
    named = {_name_of(error): error for error in reversed(printed)}
    signatures = []
    for name in dict.fromkeys(map(_name_of, printed)):
        error = named[name]
        alike = [_name_of(other) for other in printed if other.place and other.type == error.type]
        keys = [name] if error.place else [name, *alike[:1]]
        signatures.append(Signature([name], keys, has_its_own_place=True, printed=error))
    return signatures


def _of_an_error(finding: Finding, error: str) -> Signature:
    if finding.rule in _NOTICED_ANYWHERE:
        return Signature([str(finding.rule)], [str(finding.rule), error])
    placed = f"{error}, in {finding.place}" if finding.place else error
    if finding.rule is Rule.LOST_MESSAGE:  # A race may decide which error comes instead.
        return Signature([placed], [str(finding.rule)])
    # A type with no message, such as a bare assertion's, says too little without its place.
    return Signature([placed], [error if ":" in error else placed])


def _of_a_wait(finding: Finding, step: steps.Step) -> Signature:
    """Joins in several places are one bug if they wait for the same threads or workers.

    The interpreter's own join at exit is one of those, and has no frame of the loader's.
    """
    consumer = next((stack for stack in finding.stacks if stack.is_the_consumer), Stack("", []))
    is_busy = Clue.BUSY in finding.details.clues
    own = [frame for frame in consumer.frames if frame.owner is Owner.LOADER]
    # The outermost line is the same for every kind of pool that one iterator may use.
    entry = "the loader" if not own else own[-1].name + ("" if is_busy else f":{own[-1].line}")
    if isinstance(step, steps.Next | steps.Finish) and not _is_joining(consumer):
        where = "is busy" if is_busy else f"waits in {finding.place}"
        return Signature([f"next() {where}"], [f"next() at {entry}"])
    places = {stack.place.name for stack in finding.stacks if stack.place and stack is not consumer}
    awaited = [f"waits for {', '.join(sorted(places))}"] if places else []
    if is_busy:
        symptoms = [f"busy in {entry}"]
    elif own:
        symptoms = [f"stuck in {own[0].name}", *(awaited if _is_joining(consumer) else [])]
    else:
        symptoms = awaited or ["waits outside the loader's code"]
        # The exit waits for the same worker, whatever else is running beside it.
        keys = [*symptoms, *(f"the exit waits for {place}" for place in sorted(places))]
        return Signature(symptoms, keys, has_its_own_place=True)
    return Signature(symptoms, has_its_own_place=True)


def _what_leaks(resources: Sequence[str]) -> list[str]:
    """Descriptors and memory grow along with leaked workers, and memory with shared files."""
    named = [resource.value for resource in Resource if resource in resources]
    if {Resource.THREADS, Resource.PROCESSES} & set(named):
        return ["threads or processes"]
    if Resource.TASKS in named:
        return [Resource.TASKS.value]
    others = [name for name in named if name not in (Resource.MEMORY, Resource.ITERATORS)]
    return others or [Resource.ITERATORS.value if Resource.ITERATORS in named else "memory"]


def _is_joining(stack: Stack) -> bool:
    called = itertools.takewhile(lambda frame: frame.owner is not Owner.LOADER, stack.frames)
    return any(frame.function in _JOINS for frame in called)
