"""Baselines: the user's own TOML file of known findings, each with its reason."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import msgspec
import tomlkit

from ..findings import Finding, Kind, Result, Rule, Verdict
from ..judge.identity import Identity
from .reading import Invalid, errors_in, parse_toml, read_text, require_format
from .schema import Words, validated
from .writing import write_text

FORMAT = 1
FROM_FUZZING = "fuzz/"
_NEW_FILE = f"# Known findings. They do not fail a run. Give each its reason.\nformat = {FORMAT}\n"


class Known(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    scenario: Words
    kind: Kind
    reason: Words
    intermittent: bool = False
    step: Words | None = None
    """`fuzz` goes by this and `place`, because its scenarios are never the same twice."""
    place: Words | None = None

    @property
    def identity(self) -> Identity:
        is_renamed = self.place == "glut"  # Version 0.1.0 called the rule that.
        return Identity(self.kind, self.step or "", Rule.GLUT.value if is_renamed else self.place)


class _BaselineFile(msgspec.Struct, forbid_unknown_fields=True):
    format: int
    known: list[Known] = []


@dataclass(frozen=True)
class Baseline:
    entries: Sequence[Known] = ()
    text: str = _NEW_FILE

    @classmethod
    def load(cls, path: Path) -> Self:
        with errors_in(path):
            text = read_text(path, largest_mib=16)
            data = parse_toml(text)
            require_format(data, FORMAT)
            if isinstance(data.get("known"), dict):
                raise Invalid("known", "write each finding under its own [[known]]")
            return cls(validated(data, _BaselineFile).known, text)

    def _entry_for(self, finding: Finding, result: Result) -> Known | None:
        if result.id.startswith(FROM_FUZZING):
            identity = Identity.of(finding, result)
            matches = (e for e in self.entries if e.identity == identity)
        else:
            matches = (e for e in self.entries if (e.scenario, e.kind) == (result.id, finding.kind))
        return next(matches, None)

    def applied_to(self, result: Result) -> Result:
        """A result is known only if every finding is. A new kind in the same scenario fails."""
        entries = [self._entry_for(finding, result) for finding in result.findings]
        if result.verdict is not Verdict.FAIL or None in entries:
            return result
        reasons = dict.fromkeys(entry.reason for entry in entries if entry)
        return replace(result, verdict=Verdict.KNOWN, reason="; ".join(reasons))

    def gone(self, results: Sequence[Result]) -> list[Known]:
        """Entries whose scenario was played to a verdict without them."""
        kinds = {
            each.id: {f.kind for f in each.findings} for each in results if each.verdict.was_played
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
        """Add what is new and take out `gone`, and leave all else. Returns how many are new."""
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
