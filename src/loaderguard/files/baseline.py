"""Baselines: the user's own TOML file of known findings, each with its reason."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import msgspec
import tomlkit

from ..findings import Finding, Kind, Result, Rule, Verdict
from ..judge.identity import Identity
from ..judge.symptoms import Symptoms
from .reading import Invalid, errors_in, parse_toml, read_text, require_format
from .schema import Words, validated
from .toml_text import without_tables
from .writing import write_text

FORMAT = 1
FROM_FUZZING = "fuzz/"
_NEW_FILE = f"# Known findings. They do not fail a run. Give each its reason.\nformat = {FORMAT}\n"


class Known(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Each of `step`, `place` and `what` that is given narrows what the entry excuses."""

    scenario: Words
    kind: Kind
    reason: Words
    intermittent: bool = False
    step: Words | None = None
    place: Words | None = None
    what: tuple[Words, ...] | None = None

    @property
    def identity(self) -> Identity:
        """`fuzz` goes by this, because its scenarios are never the same twice."""
        is_renamed = self.place == "glut"  # Version 0.1.0 called the rule that.
        return Identity(self.kind, self.step or "", Rule.GLUT.value if is_renamed else self.place)

    def describes(self, finding: Finding, result: Result) -> bool:
        now, place = Symptoms.of(finding, result), self.identity.place
        if self.kind is not now.kind or (self.what and now.what.isdisjoint(self.what)):
            return False
        if self.kind is Kind.EXIT_NOISE and place and not self.what:
            places = [each.rpartition(" in ")[2] for each in now.what]
            return place in (Identity.of(finding, result).place, *places)
        return now.is_at(self.step or now.step, place if place or self.step else now.place)

    def __str__(self) -> str:
        return str(Symptoms(self.kind, self.step, self.place, frozenset(self.what or [self.kind])))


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

    def applied_to(self, result: Result, *, from_file: bool = False) -> Result:
        """A result is known only if every finding is. A saved scenario goes by identity too."""
        if result.verdict is not Verdict.FAIL:
            return result
        excuses = [self._excuses(each, result, from_file) for each in result.findings]
        if all(excuses):
            reasons = dict.fromkeys(entry.reason for entries in excuses for entry in entries)
            return replace(result, verdict=Verdict.KNOWN, reason="; ".join(reasons))
        changes = [
            f"the baseline has {entry}, but this is {Symptoms.of(finding, result)}"
            for finding, entries in zip(result.findings, excuses, strict=True)
            if not entries
            for entry in self._listed(result, finding.kind)[:1]
        ]
        return replace(result, reason=f"changed: {'; '.join(changes)}") if changes else result

    def _listed(self, result: Result, kind: Kind) -> list[Known]:
        return [each for each in self.entries if (each.scenario, each.kind) == (result.id, kind)]

    def _excuses(self, finding: Finding, result: Result, from_file: bool = False) -> list[Known]:
        """The entries that together account for the finding."""
        if from_file or result.id.startswith(FROM_FUZZING):
            identity = Identity.of(finding, result)
            if same := [each for each in self.entries if each.identity == identity]:
                return same[:1]
        if result.id.startswith(FROM_FUZZING):
            return []
        listed = self._listed(result, finding.kind)
        for entry in listed:
            # Version 0.1.0 wrote one entry, without `what`, for all findings of a kind.
            if not entry.what and any(entry.describes(each, result) for each in result.findings):
                return [entry]
        fitting = [each for each in listed if each.describes(finding, result)]
        known = {one for each in fitting for one in each.what or ()}
        return fitting if Symptoms.of(finding, result).what <= known else []

    def gone(self, results: Sequence[Result]) -> list[Known]:
        """Entries whose scenario was played to a verdict without them."""
        played = {each.id: each for each in results if each.verdict.was_played}
        return [
            entry
            for entry in self.entries
            if not entry.intermittent
            and not entry.scenario.startswith(FROM_FUZZING)
            and (result := played.get(entry.scenario))
            and not any(entry.describes(each, result) for each in result.findings)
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
        text = self.text.replace("\r\n", "\n")
        positions = [at for at, entry in enumerate(self.entries) if entry in gone]
        new = list({repr(each): each for each in self._new_entries(results)}.values())
        document = tomlkit.parse(text)
        if isinstance(known := document.get("known"), tomlkit.items.Array):
            for position in reversed(positions):
                del known[position]
            for values in new:
                known.append(table := tomlkit.inline_table())
                table.update(values)
            text = tomlkit.dumps(document)
        else:
            tables = (f"\n{tomlkit.dumps({'known': [values]})}" for values in new)
            text = without_tables(text, positions) + "".join(tables)
        write_text(path, text.replace("\n", "\r\n") if "\r\n" in self.text else text)
        return len(new)

    def _new_entries(self, results: Sequence[Result]) -> Iterator[dict[str, Any]]:
        for result in (each for each in results if each.verdict is Verdict.FAIL):
            for finding in result.findings:
                if self._excuses(finding, result):
                    continue
                identity, symptoms = Identity.of(finding, result), Symptoms.of(finding, result)
                message = finding.message.partition(", at ")[0]
                entry = {
                    "scenario": result.id,
                    "kind": finding.kind.value,
                    "reason": f"not yet explained: {ascii(message)[1:-1]}",
                    "step": identity.step,
                    "place": identity.place,
                    "what": not result.id.startswith(FROM_FUZZING) and sorted(symptoms.what),
                }
                yield {key: value for key, value in entry.items() if value}
