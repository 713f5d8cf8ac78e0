"""Converts the findings of version 0.1.0, which kept their facts in English, as they are read."""

import contextlib
import re
import signal
from collections.abc import Iterator
from typing import Any

from ...core.details import Clue, Details, HookProblem, PrintedError
from ...core.fields import as_json
from ...core.stacks import Role
from ...findings import Kind, Rule
from ...judge.history import Resource
from ...judge.tracebacks import FATAL_HEADINGS
from . import with_current_names

_RULES_OF_MESSAGES = {
    "deadlock": Rule.DEADLOCK,
    "no progress": Rule.DEADLINE,
    "slept for": Rule.STALL,
    "used .* of a core": Rule.SPIN,
    "the loader reads on": Rule.READ_AHEAD,
    "flooded": Rule.FLOOD,
    "a process grew past": Rule.MEMORY_LIMIT,
    r"\d+ process.* outlived": Rule.ORPHAN,
    "a batch that the consumer kept": Rule.OVERWRITTEN,
    "batch .* holds no sample": Rule.NO_SAMPLE,
    "batch .* holds a damaged": Rule.DAMAGED,
    "batch .* mixes": Rule.MIXED,
    "batch .* repeats": Rule.REPEATED,
    "batch .* comes next": Rule.OUT_OF_ORDER,
    "batch .* too many": Rule.SURPLUS,
    "batch .* larger than": Rule.BATCH_SIZE,
    "the epoch ended after": Rule.SHORT_EPOCH,
    "the dataset raised an error that never": Rule.LOST_ERROR,
    "the dataset's error reached": Rule.LOST_MESSAGE,
    "the loader raised": Rule.UNPROVOKED_ERROR,
    "the program (exited|was killed)": Rule.EXIT_STATUS,
    "a traceback was printed": Rule.TRACEBACK,
    "the dropped loader began": Rule.LATE_TRANSFORM,
}
_ROLES = {
    "consumer": Role.CONSUMER,
    "main process": Role.CONSUMER,
    "rank": Role.RANK,
    "worker": Role.WORKER,
}
_DEATH_OF = "death of the thread that ran "


def upgrade(report: dict[str, Any]) -> None:
    """Changes the JSON in place. What is malformed is left for the validation to name."""
    for key, part in (("results", "findings"), ("bugs", "finding")):
        for holder in report[key] if isinstance(report.get(key), list) else ():
            with contextlib.suppress(AttributeError, LookupError, TypeError, ValueError):
                for finding in holder[part] if key == "results" else [holder[part]]:
                    if "details" not in finding:
                        _upgrade_finding(finding)
                if key == "results":
                    holder[part] = [new for old in holder[part] for new in _crash_apart(old)]
                if "symptoms" in holder:
                    holder["symptoms"] = [*map(with_current_names, holder["symptoms"])]


def _upgrade_finding(finding: dict[str, Any]) -> None:
    message = finding.get("message", "")
    for stack in finding.get("stacks", ()):
        label = stack["thread"]
        stack["role"] = next(
            (r for word, r in _ROLES.items() if label.startswith(word)), Role.OTHER
        )
        stack["is_main"], stack["is_busy"] = ", main thread" in label, "(busy)" in label
    finding["rule"] = rule = _rule_of(finding, message)
    finding["summary"] = message.partition(", at ")[0]
    finding["details"] = as_json(_details_of(finding, rule, message))


def _crash_apart(finding: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Earlier releases counted a native crash among the tracebacks."""
    printed = finding["details"]["printed"] if finding["rule"] == Rule.TRACEBACK else []
    crashes = [error for error in printed if error["type"].startswith(FATAL_HEADINGS)]
    noise = [error for error in printed if error not in crashes]
    if crashes:
        details = {**finding["details"], "printed": crashes}
        yield {**finding, "kind": Kind.CRASH, "rule": Rule.NATIVE_CRASH, "details": details}
    if noise or not crashes:
        yield {**finding, "details": {**finding["details"], "printed": noise}} if noise else finding


def _rule_of(finding: dict[str, Any], message: str) -> Rule | None:
    """The first release named few rules, and called one by another name."""
    if stored := finding.get("rule"):
        return Rule.MEMORY_LIMIT if stored == "glut" else Rule(stored)
    if message.startswith("still reading"):
        return Rule.ENDLESS_READING if finding["kind"] == Kind.HANG else Rule.READ_AHEAD
    return next((r for start, r in _RULES_OF_MESSAGES.items() if re.match(start, message)), None)


def _details_of(finding: dict[str, Any], rule: Rule | None, message: str) -> Details:
    about = finding.get("about", [])
    clues = [clue for clue in Clue if clue in about]
    dead = [word.removeprefix(_DEATH_OF) for word in about if word.startswith(_DEATH_OF)]
    facts: dict[str, Any] = {"clues": clues, "dead_thread": dead[0] if dead else None}
    if rule is Rule.TRACEBACK:
        names = about or [_printed_in(finding, message)]
        names = [with_current_names(name) for name in names if name not in clues]
        facts["printed"] = [PrintedError(*name.split(" in ", 1)) for name in names]
    elif rule in (Rule.CENSUS, Rule.TOO_MANY_WORKERS):
        facts["resources"] = [name for name in Resource if name in about or name in message]
    elif rule in (Rule.DRAWS, Rule.RESEEDS):
        facts["subject"] = (about or re.findall("numbers of (.*) repeat", message))[0]
    elif rule is Rule.HOOKS:
        facts["subject"], facts["hook_problem"] = about[0], HookProblem(about[1])
    elif rule is Rule.EXIT_STATUS:
        last = message.partition(" (")[0].split()[-1]
        number = int(last) if last.isdigit() else signal.Signals[last]
        facts["exit_status"] = number if "exited" in message else -number
    elif finding["kind"] == Kind.WRONG_ERROR and (finding.get("stacks") or finding.get("place")):
        facts["error"] = with_current_names(finding.get("received") or "")
    return Details(**facts)


def _printed_in(finding: dict[str, Any], message: str) -> str:
    error = re.sub(r"[\d#]+", "", message.partition(": ")[2].partition(":")[0])[:60].strip()
    return f"{error} in {finding['place']}" if finding.get("place") else error
