"""A bug in one line, in the words of the loader's user."""

import re
from collections.abc import Sequence

from .. import steps
from ..core.conditions import Condition, OptionValue, Role
from ..core.details import Clue
from ..findings import Finding, Kind, Rule
from .conditions import Conditions, as_one_phrase, in_words, listed, with_role
from .occurrences import Occurrence
from .signatures import consumer_spins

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
    Clue.STALE: "A batch of the previous epoch is served",
    Clue.SKIPPED: "Samples are silently skipped",
    Clue.OVERTAKEN: "Batches come in the wrong order",
}


def title_of(
    example: Occurrence,
    every: Sequence[Occurrence],
    needs: Conditions,
    one_of: Conditions = frozenset(),
) -> str:
    """The symptom, and then the triggers. If there are none, the settings stand in for them."""
    if example.finding.rule is Rule.VALUES:  # Its message names them.
        needs -= {Condition.EXTRA_VALUES}
    named = with_role(needs, Role.TRIGGER) or with_role(needs, Role.SETTING) - _IN_THE_SYMPTOM
    named |= needs & {Condition.LARGE}  # With small ones, the same title would be another bug's.
    named |= {condition for condition in needs if isinstance(condition, OptionValue)}
    if isinstance(example.step, steps.Fork):
        named -= {Condition.FORK}
    if example.finding.rule is Rule.DRAWS:  # Its message says whether it takes two epochs.
        named -= {Condition.NEW_EPOCH}
    symptom = _symptom(example, [example, *every])
    if Condition.EDITED in needs and example.finding.rule in (Rule.MIXED, Rule.DAMAGED):
        symptom = "A batch holds changed values"  # No other sample's parts are in it.
    if example.finding.rule is Rule.IGNORED_OPTION:  # Its message names the option.
        return symptom
    if "(" not in symptom.partition(" ")[0]:
        symptom = symptom[:1].upper() + symptom[1:]
    if one_of and example.dead_thread:
        return f"{symptom} when a thread of the loader dies of an error"
    when = [as_one_phrase(in_words(named)), " or ".join(in_words(one_of))]
    return f"{symptom} {', '.join(filter(None, when))}".strip()


def _symptom(example: Occurrence, every: Sequence[Occurrence]) -> str:
    finding = example.finding
    alike = (occurrence.finding for occurrence in every if occurrence.finding.rule is finding.rule)
    if clues := [clue for other in alike for clue in other.details.clues if clue in _OF_CLUES]:
        return _OF_CLUES[clues[0]]
    if finding.rule and finding.rule.bug_title:
        return finding.rule.bug_title
    if finding.kind in (Kind.HANG, Kind.STALL):
        return _stuck(
            finding, [occurrence for occurrence in every if occurrence.finding.kind is finding.kind]
        )
    if finding.rule is Rule.UNPROVOKED_ERROR:
        return f"{_CALLS.get(type(example.step), 'The loader')} raises {_error(finding)}"
    if printed := example.signature.printed:
        return f"A traceback is printed ({_short(printed.type)})"
    if leaking := example.signature.leaking:
        return f"The loader leaks {leaking}"
    if finding.kind is Kind.SPIN:
        is_consumer = consumer_spins(finding)
        return "next() burns CPU while it waits" if is_consumer else "An idle loader burns CPU"
    return finding.summary or finding.message


def _stuck(finding: Finding, every: Sequence[Occurrence]) -> str:
    reached = {type(occurrence.step) for occurrence in every}
    calls = list(dict.fromkeys(call for step, call in _CALLS.items() if step in reached))
    verb = "hang" if finding.kind is Kind.HANG else "stall"
    if len(calls) < 2:
        return f"{calls[0] if calls else 'The loader'} {verb}s"
    return f"{listed(calls)} {verb}"


def _error(finding: Finding) -> str:
    name, _, message = (finding.details.error or "an error").partition("\n")[0].partition(": ")
    message = re.sub(r"(?i)\b(pid\S*) \d+(, \d+)*", r"\1 N", message)
    if len(message) > _LONGEST_ERROR:
        message = message[:_LONGEST_ERROR].rpartition(" ")[0] + " ..."
    return _short(name) + (f' ("{message}")' if message else "")


def _short(error: str) -> str:
    """The module is left out, unless the name says nothing without it, as in `struct.error`."""
    name = error.rpartition(".")[2]
    return error if name.islower() else name
