"""A bug in one line, in the words of the loader's user."""

import re
from collections.abc import Sequence

from .. import steps
from ..core.conditions import Condition, OptionValue, Role
from ..findings import Finding, Kind, Rule
from .checkers.clues import Clue
from .conditions import Conditions, as_one_phrase, in_words, listed, with_role
from .occurrences import CONSUMER_SPINS, NATIVE_CRASH, Occurrence

_LONGEST_ERROR = 70
_IN_THE_SYMPTOM = {Condition.SHUFFLE, Condition.RANKS, Condition.SEEDED}
_CALLS: dict[type[steps.Step], str] = {
    **dict.fromkeys((steps.Next, steps.Finish, steps.Interrupt, steps.TimeOut), "next()"),
    steps.Iter: "iter()",
    steps.Break: "break",
    steps.Reset: "a new iter()",
    steps.Close: "close()",
    steps.DropLoader: "dropping the loader",
    steps.Collect: "garbage collection",
    steps.Exit: "exit",
    steps.Build: "building the loader",
    steps.Save: "state_dict()",
    steps.Load: "load_state_dict()",
    steps.SetEpoch: "set_epoch()",
    steps.Fork: "a forked child",
    steps.FailStart: "iter()",
    steps.BuildSecond: "building the loader",
    steps.CloseSecond: "close()",
    steps.DropSecond: "dropping the loader",
    steps.ResumeElsewhere: "the resume",
    steps.Length: "len()",
}
_OF_CLUES = {
    Clue.STALE.value: "A batch of the previous epoch is served",
    Clue.SKIPPED.value: "Samples are silently skipped",
    Clue.OVERTAKEN.value: "Batches come in the wrong order",
}
_OF_RULES = {
    Rule.ENDLESS_READING: "The loader reads on for ever and delivers nothing",
    Rule.SURVIVED: "A signal is swallowed",
    Rule.READ_AHEAD: "The loader reads ahead without limit",
    Rule.NO_SAMPLE: "A batch holds no sample",
    Rule.DAMAGED: "A batch holds a damaged sample",
    Rule.MIXED: "A batch mixes parts of different samples",
    Rule.REPEATED: "Samples come twice in one epoch",
    Rule.OUT_OF_ORDER: "The wrong batch comes next",
    Rule.SURPLUS: "The epoch has a batch too many",
    Rule.BATCH_SIZE: "A batch is larger than batch_size",
    Rule.SHORT_BATCH: "Batches are smaller than batch_size",
    Rule.LOST_AFTER_ERROR: "More than the failed batch is lost",
    Rule.SHORT_EPOCH: "Samples are silently missing",
    Rule.OVERWRITTEN: "A delivered batch is overwritten",
    Rule.NOT_SHUFFLED: "The samples are not shuffled",
    Rule.RESHUFFLE: "The shuffled order repeats",
    Rule.EPOCH_NUMBER: "set_epoch() does not reach the dataset that is read",
    Rule.UNEQUAL_RANKS: "The ranks get different numbers of batches",
    Rule.FOREIGN: "A batch of the other loader is served",
    Rule.SEED: "One seed gives two different orders",
    Rule.SEED_IGNORED: "Different seeds give the same order",
    Rule.RESUMED_ORDER: "The order is not that of an unbroken run",
    Rule.ORDER_CHANGES: "The order changes without shuffle",
    Rule.LENGTH: "len(loader) is not the number of batches",
    Rule.SHARED_FILE: "Workers share the dataset's open file",
    Rule.SHARED_BATCH: "A forked child can change a batch that the consumer kept",
    Rule.READ_ONLY: "Arrays arrive read-only",
    Rule.VIEWS_COPIED: "Views of a tensor arrive as copies",
    Rule.COUNT_UNDONE: "The dataset's own epoch count is put back",
    Rule.EPOCH_REPEATED: "An epoch that was saved at its last batch is served again",
    Rule.NOT_UNWOUND: "A stream's finally and with blocks never run",
    Rule.READ_KILLED: "A read is killed before its grace is over",
    Rule.TOO_MANY_WORKERS: "It starts several times the workers that were asked for",
    Rule.UNSTOPPED: "next() waits on",
    Rule.LOST_ERROR: "No error reaches the consumer",
    Rule.LOST_MESSAGE: "The error's message is lost",
    Rule.OLD_ERROR: "An old error is raised again",
    Rule.NO_RECOVERY: "The loader still raises",
    Rule.DIES_OF_SIGTERM: "The loader breaks down",
    Rule.SHARED_MEMORY: "Shared memory is left in /dev/shm",
    Rule.MEMORY_LIMIT: "A process grows past the memory cap",
    Rule.ORPHAN: "Workers live on",
    Rule.DESCRIPTORS: "The loader closes descriptors that belong to the program",
    Rule.LATE_TRANSFORM: "A read runs during exit and fails",
    Rule.FLOOD: "The loader floods the output",
}


def title_of(
    example: Occurrence,
    every: Sequence[Occurrence],
    needs: Conditions,
    one_of: Conditions = frozenset(),
) -> str:
    """The symptom, and then the triggers. If there are none, the settings stand in for them."""
    named = with_role(needs, Role.TRIGGER) or with_role(needs, Role.SETTING) - _IN_THE_SYMPTOM
    named |= needs & {Condition.LARGE}  # With small ones, the same title would be another bug's.
    named |= {each for each in needs if isinstance(each, OptionValue)}
    if isinstance(example.step, steps.Fork):
        named -= {Condition.FORK}
    if example.finding.rule is Rule.DRAWS:  # Its message says whether it takes two epochs.
        named -= {Condition.NEW_EPOCH}
    symptom = _symptom(example, [example, *every])
    if "(" not in symptom.partition(" ")[0]:
        symptom = symptom[:1].upper() + symptom[1:]
    if one_of and example.dead_thread:
        return f"{symptom} when a thread of the loader dies of an error"
    when = [as_one_phrase(in_words(named)), " or ".join(in_words(one_of))]
    return f"{symptom} {', '.join(filter(None, when))}".strip()


def _symptom(example: Occurrence, every: Sequence[Occurrence]) -> str:
    finding = example.finding
    alike = (each.finding for each in every if each.finding.rule is finding.rule)
    if clues := [_OF_CLUES[one] for each in alike for one in each.about if one in _OF_CLUES]:
        return clues[0]
    if finding.rule in _OF_RULES:
        return _OF_RULES[finding.rule]
    if finding.kind in (Kind.HANG, Kind.STALL):
        return _stuck(finding, [each for each in every if each.finding.kind is finding.kind])
    what = example.symptoms[0].partition(": ")[2]
    if finding.rule is Rule.UNPROVOKED_ERROR:
        return f"{_CALLS.get(type(example.step), 'The loader')} raises {_error(finding)}"
    if finding.rule is Rule.TRACEBACK:
        name = _short(what.partition(" in ")[0])
        return "A process crashes" if what == NATIVE_CRASH else f"A traceback is printed ({name})"
    if finding.rule is Rule.CENSUS:
        return f"The loader leaks {what}"
    if finding.kind is Kind.SPIN:
        is_consumer = what == CONSUMER_SPINS
        return "next() burns CPU while it waits" if is_consumer else "An idle loader burns CPU"
    return finding.message.partition(", at ")[0].partition(", so ")[0]


def _stuck(finding: Finding, every: Sequence[Occurrence]) -> str:
    reached = {type(each.step) for each in every}
    calls = list(dict.fromkeys(call for step, call in _CALLS.items() if step in reached))
    verb = "hang" if finding.kind is Kind.HANG else "stall"
    if len(calls) < 2:
        return f"{calls[0] if calls else 'The loader'} {verb}s"
    return f"{listed(calls)} {verb}"


def _error(finding: Finding) -> str:
    name, _, message = (finding.received or "an error").partition("\n")[0].partition(": ")
    message = re.sub(r"(?i)\b(pid\S*) \d+(, \d+)*", r"\1 N", message)
    if len(message) > _LONGEST_ERROR:
        message = message[:_LONGEST_ERROR].rpartition(" ")[0] + " ..."
    return _short(name) + (f' ("{message}")' if message else "")


def _short(error: str) -> str:
    """The module is left out, unless the name says nothing without it, as in `struct.error`."""
    name = error.rpartition(".")[2]
    return error if name.islower() else name
