"""Say what broke, what was fixed and what is unchanged between two reports."""

import argparse
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..explain import harmless
from ..findings import Verdict
from ..reports.run import FORMAT
from ..status import Status
from ..user_files import Invalid, line_at, line_of, read_json, read_text, require_format
from . import shared


@dataclass(frozen=True)
class _Outcome:
    verdict: Verdict | None
    findings: dict[str, str]
    """The message for each kind."""

    @property
    def was_played(self) -> bool:
        return self.verdict is not None and self.verdict.was_played


_ABSENT = _Outcome(None, {})
_VALUE = re.compile(r"[^\s,:]")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD.json", type=Path)
    parser.add_argument("new", metavar="NEW.json", type=Path)


def run(arguments: argparse.Namespace) -> Status:
    old, new = _load(arguments.old), _load(arguments.new)
    titles = ("Broke", "New, but in the baseline", "Fixed", "No longer checked")
    sections: dict[str, list[str]] = {title: [] for title in titles}
    unchanged = []
    for name in {**old, **new}:
        before, after = old.get(name, _ABSENT), new.get(name, _ABSENT)
        if not after.was_played:
            if before.was_played:
                sections["No longer checked"].append(f"{name}: {after.verdict or 'absent'}")
            continue
        came = "New, but in the baseline" if after.verdict == Verdict.KNOWN else "Broke"
        for title, one, other in ((came, after, before), ("Fixed", before, after)):
            sections[title] += (
                f"{name}: {kind}: {text}"
                for kind, text in one.findings.items()
                if kind not in other.findings
            )
        if before.was_played and before.findings.keys() == after.findings.keys():
            unchanged.append(after)
    out = shared.console()
    for title, lines in sections.items():
        if lines:
            out.print(f"{title} ({len(lines)})", style="bold")
            out.print("".join(f"  {harmless(' '.join(line.split()))}\n" for line in lines))
    failing = sum(bool(each.findings) for each in unchanged)
    out.print(f"Unchanged: {len(unchanged) - failing} passing, {failing} failing")
    if sections["Broke"]:
        return Status.FINDINGS
    in_doubt = any(each.verdict == Verdict.INCONCLUSIVE for each in new.values())
    checked_nothing = (old or new) and not any(each.was_played for each in new.values())
    return Status.INCONCLUSIVE if in_doubt or checked_nothing else Status.CLEAN


def _load(path: Path) -> dict[str, _Outcome]:
    try:
        data = read_json(path, largest_mib=256)
        if not isinstance(data, dict):
            raise Invalid("", "not a report")
        text = read_text(path, largest_mib=256)
        require_format(data.get("format"), FORMAT, f"{line_of(text, 'format')}: format")
        if not isinstance(data.get("results"), list):
            place = f"{line_of(text, 'results')}: results"
            raise Invalid(place, "missing; is this a report that --json wrote?")
        places = (f"{line}: result {n}" for n, line in enumerate(_lines_of_results(text), 1))
        return dict(map(_result, places, data["results"]))
    except Invalid as error:
        raise error.in_file(path) from None


def _lines_of_results(text: str) -> Iterator[str]:
    """The line on which each starts. The text is valid JSON with a list of results."""
    decode = json.JSONDecoder().raw_decode

    def next_value(offset: int) -> int:
        match = _VALUE.search(text, offset)
        return match.start() if match else offset

    key, offset = None, text.index("{") + 1
    while key != "results":
        key, offset = decode(text, next_value(offset))
        offset = next_value(offset) + 1 if key == "results" else decode(text, next_value(offset))[1]
    while text[offset := next_value(offset)] != "]":
        yield line_at(text, offset)
        offset = decode(text, offset)[1]


def _result(place: str, data: Any) -> tuple[str, _Outcome]:
    if not isinstance(data, dict) or not isinstance(data.get("id"), str):
        raise Invalid(place, "has no id")
    if data.get("verdict") not in list(Verdict):
        raise Invalid(place, f"its verdict must be one of {', '.join(Verdict)}")
    findings = data.get("findings", [])
    if not isinstance(findings, list) or not all(
        isinstance(each, dict) and isinstance(each.get("kind"), str) for each in findings
    ):
        raise Invalid(place, "each of its findings must have a kind")
    return data["id"], _Outcome(
        Verdict(data["verdict"]), {each["kind"]: str(each.get("message", "")) for each in findings}
    )
