"""Markdown: a run for a pull request, in one comment, and one bug for an upstream tracker."""

import html
import re
from collections.abc import Iterator, Mapping

from ..files.bug import Bug
from ..files.report import Report
from ..findings import Verdict
from . import bugs
from .loaders import summary_lines
from .stacks import in_full
from .text import escape

_ROOM_FOR_BUGS = 45_000
"""GitHub takes 65,536 characters in a comment."""
_LONGEST_BUG = 8000


def as_markdown(report: Report) -> str:
    return "\n\n".join(_blocks(report)) + "\n"


def as_bug_report(bug: Bug, versions: Mapping[str, str]) -> str:
    return "\n\n".join(_bug_report(bug, versions)) + "\n"


def _blocks(report: Report) -> Iterator[str]:
    yield f"## loaderguard on {_code(report.target)}: {bugs.headline_of(report)}"
    yield _versions(report.versions)
    inconclusive = (entry.result for entry in report.with_verdict(Verdict.INCONCLUSIVE))
    reasons = [f"{result.id}: {result.reason}" for result in inconclusive]
    if notes := [*report.remarks, *(f"Inconclusive: {reason}" for reason in reasons)][:20]:
        yield "\n".join(f"- {_code(note[:300])}" for note in notes)
    room, new = _ROOM_FOR_BUGS, report.new_bugs
    for shown, bug in enumerate(new):
        block = _folded_bug(bug)
        if (room := room - len(block)) < 0:
            yield f"{len(new) - shown} more bugs are left out for want of room."
            break
        yield block
    if known := [bug for bug in report.bugs if bug.known is not None][:30]:
        lines = (f"- {_code(bug.title[:150])}: {_code(str(bug.known)[:150])}" for bug in known)
        yield _folded("Known bugs", "\n".join(lines))
    if summary := "\n".join(summary_lines(report)).strip():
        yield _fenced(summary[:_LONGEST_BUG])
    if report.rows:
        rows = (f"| {_code(row.name)} | {row.verdict} | {row.detail} |" for row in report.rows)
        table = ["| Regression | Verdict | Scenarios |", "|---|---|---|", *rows]
        yield _folded("Every regression", "\n".join(table))


def _folded_bug(bug: Bug) -> str:
    title = html.escape(" ".join(escape(f"{bug.title} ({bugs.heading_of(bug)})").split()))
    blocks = [_fenced(bugs.as_text(bug)[:_LONGEST_BUG])]
    if bug.script_text and len(bug.script_text) < _LONGEST_BUG:
        blocks.append(_fenced(bug.script_text, "python"))
    return _folded(f"<b>{bug.kind}</b>: <code>{title}</code>", "\n\n".join(blocks))


def _bug_report(bug: Bug, versions: Mapping[str, str]) -> Iterator[str]:
    # A title may quote the target's error.
    plain, parenthesis, rest = bug.title.partition(" (")
    is_plain = re.fullmatch(r"[\w ,'=()/-]*", plain)
    yield (
        f"# {plain} {_code('(' + rest) if parenthesis else ''}".strip()
        if is_plain
        else f"# {_code(bug.title)}"
    )
    yield f"Seen with {_versions(versions)}, on Linux."
    if bug.needs:
        yield f"It shows only {bugs.needs_of(bug)}."
    yield "## To reproduce"
    if bug.scenario:
        yield f"With {_code(bugs.setting_of(bug.scenario))}:"
        yield "\n".join(f"{n}. {_code(step)}" for n, step in enumerate(bugs.steps_of(bug), 1))
    if bug.script_text:
        yield f"This script was {bugs.about_script(bug)}."
        yield _fenced(bug.script_text, "python")
    said = {"expected": "the program goes on, and ends cleanly", **bugs.expected_and_got(bug)}
    for label, text in said.items():
        yield f"## {label.capitalize()}"
        yield _fenced(text)
    yield from map(
        _fenced, filter(None, [bug.finding.output, "\n".join(in_full(bug.finding.live_stacks))])
    )
    if bug.report:
        yield f"It is similar to {_code(bug.resembles or '')}: {_link(bug.report)}"


def _versions(versions: Mapping[str, str]) -> str:
    return ", ".join(_code(f"{name} {version}") for name, version in versions.items())


def _folded(summary: str, body: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"


def _fenced(text: str, language: str = "text") -> str:
    fence = _ticks(text, least=3)
    return f"{fence}{language}\n{escape(text).rstrip()}\n{fence}"


def _link(address: str) -> str:
    return address if bugs.is_link(address) else _code(address)


def _code(text: str) -> str:
    """In a code span nothing is markup, a link or a mention."""
    line = " ".join(escape(text).split())
    ticks = _ticks(line, least=1)
    return f"{ticks} {line} {ticks}" if "`" in line else f"`{line}`"


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
