"""Markdown for a pull request: what is new comes first, and it fits in one comment."""

import html
import re
from collections.abc import Iterator

from ..files.report import Entry, Report
from ..findings import Verdict
from .text import escape, explain

_ROOM_FOR_FAILURES = 45_000
"""GitHub takes 65,536 characters in a comment."""
_LONGEST_FAILURE = 6000


def as_markdown(report: Report) -> str:
    return "\n\n".join(_blocks(report)) + "\n"


def _blocks(report: Report) -> Iterator[str]:
    yield f"## loaderguard on {_code(report.target)}: {report.headline}"
    yield ", ".join(_code(f"{name} {version}") for name, version in report.versions.items())
    in_doubt = (each.result for each in report.with_verdict(Verdict.INCONCLUSIVE))
    doubts = [f"{each.id}: {each.reason}" for each in in_doubt]
    if notes := [*report.remarks, *(f"Inconclusive: {each}" for each in doubts)][:20]:
        yield "\n".join(f"- {_code(note[:300])}" for note in notes)
    room, failures = _ROOM_FOR_FAILURES, report.with_verdict(Verdict.FAIL)
    for shown, entry in enumerate(failures):
        block = _failure(entry)
        if (room := room - len(block)) < 0:
            yield f"{len(failures) - shown} more failures are left out for want of room."
            break
        yield block
    if report.rows:
        rows = (f"| {_code(row.name)} | {row.verdict} | {row.detail} |" for row in report.rows)
        table = "\n".join(["| Regression | Verdict | Scenarios |", "|---|---|---|", *rows])
        yield f"<details><summary>Every regression</summary>\n\n{table}\n\n</details>"


def _failure(entry: Entry) -> str:
    result = entry.result
    kinds = ", ".join(dict.fromkeys(finding.kind for finding in result.findings))
    text = explain(result)[:_LONGEST_FAILURE]
    if entry.again:
        text += escape(f"\n\nagain: {entry.again}")
    fence = _ticks(text, least=3)
    summary = f"<b>{kinds}</b> in <code>{html.escape(escape(result.id))}</code>"
    return f"<details><summary>{summary}</summary>\n\n{fence}text\n{text}\n{fence}\n\n</details>"


def _code(text: str) -> str:
    """In a code span nothing is markup, a link or a mention."""
    line = " ".join(escape(text).split())
    ticks = _ticks(line, least=1)
    return f"{ticks} {line} {ticks}" if "`" in line else f"`{line}`"


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
