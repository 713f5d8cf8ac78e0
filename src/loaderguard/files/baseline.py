"""Baselines: the user's own TOML file of known bugs, each with its reason."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

import msgspec

from ..core.conditions import Condition
from ..core.errors import UsageError
from ..findings import Result, Verdict
from ..judge.capabilities import Capabilities
from ..judge.features import ONE_SHOT, SECOND_EPOCH
from ..judge.occurrences import Occurrence, occurrences_in
from ..targets import Target
from .baseline_entry import BaselineEntry
from .baseline_scope import copies_to_run, covers, is_named, name_for
from .legacy import baseline_entries, with_current_names
from .reading import Invalid, errors_in, parse_toml, read_text, require_format
from .record import Record, StoredRecord
from .schema import Line, Words, validated

FORMAT = 3
WITHOUT_A_RECORD = 2
"""A file keeps this format until it has a record, so that older releases can read it."""
_NEW_FILE = "# Known bugs. They do not fail a run. Give each its reason.\nformat = 2\n"


class _BaselineFile(msgspec.Struct, forbid_unknown_fields=True):
    format: int
    target: Line | None = None
    flags: list[Words] = []
    features: list[Words] | None = None
    known: list[BaselineEntry] = []
    record: StoredRecord = {}


class BaselineMatch(NamedTuple):
    bug: str | None
    """The id of the matching baseline entry, or None for entries of format 1."""
    reason: str
    entries: Sequence[BaselineEntry]


@dataclass(frozen=True)
class Baseline:
    entries: Sequence[BaselineEntry] = ()
    text: str = _NEW_FILE
    features: Sequence[str] | None = ()
    """What the target must still have. With None, that is all that its framework has."""
    target: str | None = None
    flags: Sequence[str] | None = None
    """The flags that its entries were found with. A file that names no target has None."""
    record: Record = field(default_factory=Record)

    @classmethod
    def load(cls, path: Path) -> Self:
        with errors_in(path):
            return cls.parse(read_text(path, largest_mib=16))

    @classmethod
    def parse(cls, text: str) -> Self:
        data = parse_toml(with_current_names(text))
        require_format(data, FORMAT)
        if isinstance(data.get("known"), dict):
            raise Invalid("known", "write each bug under its own [[known]]")
        stored = validated(data, _BaselineFile)
        # Format 1 knew no features, and an upgrade must not fail a run for what has not changed.
        features = stored.features or () if stored.format == 1 else stored.features
        flags = None if stored.target is None else stored.flags
        return cls(stored.known, text, features, stored.target, flags, Record.of(stored.record))

    def require_target(self, path: Path, target: Target) -> None:
        """`path` is where this baseline is."""
        if self.target is not None and not is_named(self.target, path, target):
            raise UsageError(
                f"{path} is the baseline of {self.target}, and is not updated for {target.name}. "
                f'If the loader has moved, change its line to: target = "{name_for(path, target)}"'
            )

    def require_default_target(self, path: Path, default: Target, *, is_updated: bool) -> None:
        """A forgotten target must not pass, nor empty the baseline, as the default one would."""
        if self.target is not None and not is_named(self.target, path, default):
            raise UsageError(f"{path} is the baseline of {self.target}, but no target was named")
        if self.target is None and self.entries and is_updated:
            raise UsageError(f"name the target whose bugs {path} lists, to update it")

    def features_missing_from(self, capabilities: Capabilities) -> list[str]:
        wanted = capabilities.lost if self.features is None else self.features
        missing = [name for name in wanted if name not in (*capabilities.features, ONE_SHOT)]
        # A baseline from before one-shot loaders were recognised has the lack as a bug.
        is_known = any(Condition.NEW_EPOCH in entry.conditions for entry in self.entries)
        has_become_one = self.features and ONE_SHOT not in self.features and not is_known
        return (
            [*missing, SECOND_EPOCH]
            if has_become_one and ONE_SHOT in capabilities.features
            else missing
        )

    @property
    def by_bug(self) -> Self:
        """Without the entries of format 1, whose bugs have yet to be studied and written anew."""
        return replace(self, entries=[entry for entry in self.entries if entry.bug])

    def match_for(self, occurrence: Occurrence, *, from_file: bool = False) -> BaselineMatch | None:
        """Where two entries fit, the one that needs more is the likelier cause."""
        if fitting := [entry for entry in self.entries if entry.covers(occurrence)]:
            entry = max(fitting, key=lambda entry: len(entry.conditions))
            return BaselineMatch(entry.bug, entry.reason, [entry])
        old = [entry for entry in self.entries if entry.scenario]
        found = baseline_entries.entries_for(
            occurrence.finding, occurrence.result, old, from_file=from_file
        )
        reasons = dict.fromkeys(entry.reason for entry in found)
        return BaselineMatch(None, "; ".join(reasons), found) if found else None

    def applied_to(self, result: Result, *, from_file: bool = False) -> Result:
        """A result is known only if every occurrence in it is."""
        if result.verdict is not Verdict.FAIL or not self.entries:
            return result
        matches = {
            occurrence: self.match_for(occurrence, from_file=from_file)
            for occurrence in occurrences_in([result])
        }
        if all(matches.values()):
            reasons = dict.fromkeys(match.reason for match in filter(None, matches.values()))
            return replace(result, verdict=Verdict.KNOWN, reason="; ".join(reasons))
        used = [entry for match in filter(None, matches.values()) for entry in match.entries]
        listed = [
            entry
            for entry in self.entries
            if result.scenario_id in entry.catalogued and entry not in used
        ]
        changes = [
            f"{entry.bug} {entry.extent}, but this {occurrence.finding.details.extent}"
            for occurrence, match in matches.items()
            for entry in self.entries
            if not match and entry.is_like(occurrence)
        ] or [
            f"the baseline has {entry}, but this is {occurrence.symptoms[0]}"
            for occurrence, match in matches.items()
            for entry in listed
            if not match and entry.kind is occurrence.finding.kind
        ]
        return replace(result, reason=f"changed: {'; '.join(changes)}") if changes else result

    def gone(
        self,
        results: Sequence[Result],
        existing: Collection[str] | None = None,
        flags: Collection[str] = (),
    ) -> list[BaselineEntry]:
        """Entries that show nowhere, and whose own scenarios all passed with their own flags.

        `existing` has the id of every scenario that could be selected, and `flags` are the run's.
        """
        return [entry for entry, passed in self._replayed(results, existing, flags) if passed]

    def unproven(
        self, results: Sequence[Result], existing: Collection[str], flags: Collection[str]
    ) -> list[BaselineEntry]:
        """Entries that show nowhere, but have a scenario that fails otherwise or does not exist."""
        return [entry for entry, passed in self._replayed(results, existing, flags) if not passed]

    def untested(
        self, results: Sequence[Result], flags: Collection[str]
    ) -> Iterator[tuple[BaselineEntry, list[str]]]:
        """Entries whose scenarios were run with other flags, and the flags of each."""
        ran = {result.scenario_id for result in results}
        for entry in self._absent_from(results):
            own = self._flags_of(entry)
            if not ran.isdisjoint(entry.catalogued) and not covers(flags, own, entry.options):
                yield entry, list(own or (f"--option {value}" for value in entry.options))

    def _flags_of(self, entry: BaselineEntry) -> Sequence[str] | None:
        return self.flags if entry.flags is None else entry.flags

    def _replayed(
        self, results: Sequence[Result], existing: Collection[str] | None, flags: Collection[str]
    ) -> Iterator[tuple[BaselineEntry, bool]]:
        """Each entry that did not show when it should have, and whether all its scenarios pass."""
        copies = Counter(result.scenario_id for result in results)
        for entry in self._absent_from(results):
            if entry.intermittent or not covers(flags, self._flags_of(entry), entry.options):
                continue
            named = [name for name in entry.catalogued if existing is None or name in existing]
            own = [result for result in results if entry.applies_to(result)]
            ran = {result.scenario_id for result in own if result.verdict.was_run}
            verdicts = {result.verdict for result in own} - {Verdict.UNSUPPORTED}
            least = copies_to_run(flags, entry.options)
            is_complete = all(name in ran and copies[name] >= least for name in named)
            if named and is_complete and Verdict.INCONCLUSIVE not in verdicts:
                yield entry, verdicts == {Verdict.PASS} and named == entry.catalogued

    def unchecked(self, results: Sequence[Result]) -> list[BaselineEntry]:
        unsupported = {
            result.scenario_id for result in results if result.verdict is Verdict.UNSUPPORTED
        }
        unsupported -= {result.scenario_id for result in results if result.verdict.was_run}
        return [
            entry for entry in self._absent_from(results) if unsupported & set(entry.catalogued)
        ]

    def unmatched(self, scenarios: Collection[str]) -> list[BaselineEntry]:
        return [
            entry
            for entry in self.entries
            if entry.catalogued and set(entry.catalogued).isdisjoint(scenarios)
        ]

    def _absent_from(self, results: Sequence[Result]) -> list[BaselineEntry]:
        occurrences = occurrences_in(results)

        def shows(entry: BaselineEntry, occurrence: Occurrence) -> bool:
            if entry.scenario is None:
                return entry.is_like(occurrence)
            is_there = occurrence.result.scenario_id == entry.scenario
            return is_there and any(
                baseline_entries.describes(entry, finding, occurrence.result)
                for finding in (occurrence.finding, *occurrence.side_effects)
            )

        return [
            entry
            for entry in self.entries
            if not any(shows(entry, occurrence) for occurrence in occurrences)
        ]
