"""Baselines: the user's own TOML file of known findings, each with its reason."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

import tomlkit

from .findings import Finding, Kind, Result, Verdict
from .identity import Identity
from .targets import suggestion
from .user_files import Invalid, line_at, line_of, parse_toml, read_text, require_format
from .writing import write_text

FORMAT = 1
FROM_FUZZING = "fuzz/"
_NEW_FILE = f"# Known findings. They do not fail a run. Give each its reason.\nformat = {FORMAT}\n"


@dataclass(frozen=True)
class Known:
    scenario: str
    kind: str
    reason: str
    intermittent: bool = False
    step: str | None = None
    """With `place`, what `fuzz` goes by: its scenarios are never the same twice."""
    place: str | None = None


@dataclass(frozen=True)
class Baseline:
    entries: Sequence[Known] = ()
    text: str = _NEW_FILE

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            text = read_text(path, largest_mib=16)
            return cls(_parse(text), text)
        except Invalid as error:
            raise error.in_file(path) from None

    def _entry_for(self, finding: Finding, result: Result) -> Known | None:
        if result.id.startswith(FROM_FUZZING):
            identity = Identity.of(finding, result)
            matches = (e for e in self.entries if (e.kind, e.step, e.place) == identity)
        else:
            matches = (e for e in self.entries if (e.scenario, e.kind) == (result.id, finding.kind))
        return next(matches, None)

    def applied_to(self, result: Result) -> Result:
        """Known only if every finding is: a new kind in the same scenario still fails."""
        entries = [self._entry_for(finding, result) for finding in result.findings]
        if result.verdict is not Verdict.FAIL or None in entries:
            return result
        reasons = dict.fromkeys(entry.reason for entry in entries if entry)
        return replace(result, verdict=Verdict.KNOWN, reason="; ".join(reasons))

    def gone(self, results: Sequence[Result]) -> list[Known]:
        """Entries whose scenario was played to a verdict without them."""
        kinds = {
            each.id: {f.kind.value for f in each.findings}
            for each in results
            if each.verdict.was_played
        }
        return [
            e
            for e in self.entries
            if not e.intermittent and e.kind not in kinds.get(e.scenario, [e.kind])
        ]

    def unchecked(self, results: Sequence[Result]) -> list[Known]:
        unsupported = {each.id for each in results if each.verdict is Verdict.UNSUPPORTED}
        return [entry for entry in self.entries if entry.scenario in unsupported]

    def unmatched(self, scenarios: Collection[str]) -> list[Known]:
        return [
            e
            for e in self.entries
            if e.scenario not in scenarios and not e.scenario.startswith(FROM_FUZZING)
        ]

    def update(self, path: Path, results: Sequence[Result], gone: Sequence[Known]) -> int:
        """Add what is new and take out `gone`, leaving all else as typed. Counts the new."""
        document = tomlkit.parse(self.text.replace("\r\n", "\n"))
        known = document.setdefault("known", tomlkit.aot())
        for position in reversed([at for at, entry in enumerate(self.entries) if entry in gone]):
            del known[position]
        new = {(each["scenario"], each["kind"]): each for each in self._new_entries(results)}
        for values in new.values():
            table = (
                tomlkit.item(values)
                if isinstance(known, tomlkit.items.AoT)
                else tomlkit.inline_table()
            )
            table.update(values)
            known.append(table)
        text = re.sub(r"(?m)^([^#\n].*\n)(\[\[known\]\])$", r"\1\n\2", tomlkit.dumps(document))
        write_text(path, text.replace("\n", "\r\n") if "\r\n" in self.text else text)
        return len(new)

    def _new_entries(self, results: Sequence[Result]) -> Iterator[dict[str, Any]]:
        for result in (each for each in results if each.verdict is Verdict.FAIL):
            for finding in result.findings:
                if self._entry_for(finding, result) is None:
                    identity = Identity.of(finding, result)
                    message = ascii(finding.message.partition(", at ")[0])[1:-1]
                    yield {
                        "scenario": result.id,
                        "kind": finding.kind.value,
                        "reason": f"not yet explained: {message}",
                        "step": identity.step,
                        **({"place": identity.place} if identity.place else {}),
                    }


def _parse(text: str) -> list[Known]:
    data = parse_toml(text)
    require_format(data.pop("format", None), FORMAT, line_of(text, "format"))
    listed = data.pop("known", [])
    if data:
        key = next(iter(data))
        raise Invalid(line_of(text, key), f"unknown key {key!r}.{suggestion(key, ['known'])}")
    if not isinstance(listed, list) or not all(isinstance(each, dict) for each in listed):
        raise Invalid(line_of(text, "known"), "write each finding under its own [[known]]")
    starts = (match.start() for match in re.finditer(r"(?m)^[ \t]*\[\[", text))
    return [_entry(each, text, next(starts, 0)) for each in listed]


def _entry(data: dict[str, Any], text: str, start: int) -> Known:
    names = [field.name for field in fields(Known)]
    for key, value in data.items():
        place = line_of(text, key, start)
        if key not in names:
            raise Invalid(place, f"unknown key {key!r}.{suggestion(key, names)}")
        if key == "intermittent" and not isinstance(value, bool):
            raise Invalid(place, "intermittent must be true or false")
        if key != "intermittent" and not (isinstance(value, str) and value.strip()):
            raise Invalid(place, f"{key} must be text, and not empty")
        if key == "kind" and value not in list(Kind):
            raise Invalid(
                place,
                f"there is no kind {value!r}.{suggestion(value, [each.value for each in Kind])}",
            )
    for key in ("scenario", "kind", "reason"):
        if key not in data:
            raise Invalid(line_at(text, start), f"this finding has no {key}")
    return Known(**data)
