"""A failure as plain text for a maintainer: the steps, what went wrong, and where."""

import os
import re
import shlex
import sys
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace

from .findings import Finding, Result
from .guard import Guard
from .regression import scenarios_by_id
from .scenario import Scenario, non_defaults, spelled
from .stacks import Stack
from .targets import MEMORY_CAP_MIB

_CONTROL = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_STEPS_SHOWN = 14


def harmless(text: str) -> str:
    """A target's text must not be able to drive the terminal."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def command_for(result: Result, guard: Guard) -> str | None:
    """What plays this scenario again, if it is one of the catalogue's."""
    if result.id not in scenarios_by_id():
        return None
    target = guard.target
    words = ["loaderguard", "check", target.name]
    words += ["--like", target.like] if target.like else []
    words += ["--python", target.python] if target.python != sys.executable else []
    words += ["--memory-cap", str(target.memory_cap)] if target.memory_cap != MEMORY_CAP_MIB else []
    words += ["--fresh"] if guard.fresh else []
    return harmless(shlex.join([*words, "-k", result.id]))


def settings_of(scenario: Scenario) -> list[str]:
    dataset = {
        "kind": scenario.dataset.kind,
        "length": scenario.dataset.length,
        **non_defaults(scenario.dataset),
    }
    lines = [f"loader:  {spelled(scenario.options.arguments())}", f"dataset: {spelled(dataset)}"]
    if scenario.leak_check:
        lines.append("steps:   over and over, each time on a new loader")
    return lines


def explain(result: Result) -> str:
    lines = [*settings_of(result.scenario), *_steps(result.scenario, result.findings)]
    for finding in result.findings:
        lines += ["", *_finding(finding)]
    return harmless("\n".join(lines))


def _steps(scenario: Scenario, findings: Sequence[Finding]) -> Iterator[str]:
    program = scenario.program
    failed = {finding.step for finding in findings}
    skipping = False
    for number, step in enumerate(program):
        if (
            len(program) <= _STEPS_SHOWN + 2
            or number < _STEPS_SHOWN // 2
            or any(0 <= each - number < 4 for each in failed)
        ):
            kinds = ", ".join(finding.kind for finding in findings if finding.step == number)
            yield f"{'>' if kinds else ' '} {number:2}. {step}" + (
                f"   <-- {kinds}" if kinds else ""
            )
            skipping = False
        elif not skipping:
            yield "      ..."
            skipping = True


def _finding(finding: Finding) -> Iterator[str]:
    yield f"{finding.kind} at step {finding.step}: {finding.message}"
    for label, text in (("expected", finding.expected), ("received", finding.received)):
        if text is not None:
            yield f"  {label}: {textwrap.indent(text, ' ' * 12).lstrip()}"
    if finding.output:
        yield textwrap.indent(finding.output, "  | ", lambda line: True)
        return
    for stack in alike_together(finding.stacks):
        yield from _stack(stack)


def alike_together(stacks: Sequence[Stack]) -> list[Stack]:
    groups: dict[object, list[Stack]] = {}
    for stack in stacks:
        groups.setdefault(tuple(stack.frames) or stack.thread, []).append(stack)
    return [
        replace(group[0], thread="; ".join(each.thread for each in group))
        for group in groups.values()
    ]


def _stack(stack: Stack) -> Iterator[str]:
    """The loader's own frames, innermost first; then, in one line, what the innermost called."""
    yield f"  {stack.thread}"
    for frame in stack.frames:
        if frame.owner == "loader":
            yield f"    {frame}"
            if frame.source:
                yield f"        {frame.source}"
    inner = stack.frames[: stack.frames.index(stack.place)] if stack.place else stack.frames
    if any(
        os.path.basename(frame.file) == "link.py" and frame.owner == "harness" for frame in inner
    ):
        yield "    (waiting at one of the scenario's gates)"
    elif inner := [frame for frame in inner if not frame.function.startswith("_bootstrap")]:
        calls = (
            f"{os.path.basename(frame.file)}:{frame.line} {frame.function}"
            for frame in reversed(inner)
        )
        yield f"    (inside {' > '.join(calls)})"
