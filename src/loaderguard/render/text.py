"""A failure as plain text for a maintainer: the steps, what went wrong, and where."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from ..core.fields import non_defaults
from ..findings import Finding, Result
from ..scenario import Scenario
from .stacks import in_full

_CONTROL = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
# GitHub Actions obeys "::" at the start of a line. It, Azure Pipelines and TeamCity also obey
# "##[", "##vso[" and "##teamcity[" anywhere in a line.
_COMMAND_LINE = re.compile(r"^([^\S\n]*):(?=:)", re.MULTILINE)
COMMAND_MARK = re.compile(r"#(?=#\w*\[)")
_STEPS_SHOWN = 14


def escape(text: str) -> str:
    """Spell out whatever in a target's text could drive a terminal or a CI runner."""
    text = _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
    return COMMAND_MARK.sub(r"\\x23", _COMMAND_LINE.sub(r"\1\\x3a", text))


def _as_keywords(values: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items())


def settings_of(scenario: Scenario) -> list[str]:
    dataset = {
        "kind": scenario.dataset.kind,
        "length": scenario.dataset.length,
        **non_defaults(scenario.dataset),
    }
    options = scenario.options.arguments()
    lines = [f"loader:  {_as_keywords(options)}", f"dataset: {_as_keywords(dataset)}"]
    if scenario.leak_check:
        lines.append("steps:   over and over, each time on a new loader")
    return lines


def explain(result: Result) -> str:
    lines = [*settings_of(result.scenario), *_steps(result.scenario, result.findings)]
    for finding in result.findings:
        lines += ["", *_finding(finding)]
    if result.reason:
        lines += ["", result.reason]
    return escape("\n".join(lines))


def _steps(scenario: Scenario, findings: Sequence[Finding]) -> Iterator[str]:
    program = scenario.program
    failed = {finding.step for finding in findings}
    skipping = False
    for number, step in enumerate(program):
        if (
            len(program) <= _STEPS_SHOWN + 2
            or number < _STEPS_SHOWN // 2
            or any(0 <= failed_step - number < 4 for failed_step in failed)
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
    yield from (f"  {line}" for line in in_full(finding.live_stacks))
