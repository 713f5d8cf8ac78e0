"""Writes a run's bugs into a baseline, and leaves all else in the file as it was typed."""

import re
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import tomlkit

from ..core.details import Extent
from ..core.errors import UsageError
from ..core.options import without_option_values
from .baseline import FORMAT, WITHOUT_A_RECORD, Baseline
from .baseline_entry import FROM_FUZZING, UNEXPLAINED, BaselineEntry
from .bug import Bug
from .legacy import baseline_entries
from .reading import Invalid
from .record import Record
from .toml_text import comments_of_tables, without_table, without_tables
from .writing import write_text

_MOST_SCENARIOS = 3
_FEATURES_IN_A_LINE = 5


@dataclass(frozen=True)
class Update:
    added: int
    removed: int
    migrated: int
    """The entries of format 1 that are now part of an entry for a bug."""


def update(
    path: Path,
    baseline: Baseline,
    bugs: Sequence[Bug],
    gone: Collection[BaselineEntry],
    features: Sequence[str] | None = None,
    *,
    target: str | None = None,
    flags: Sequence[str] = (),
    record: Record | None = None,
) -> Update:
    """A bug takes the place, the reasons and the comments of the old entries that matched it.

    `target` and `flags` are the run's. The first update records them for the whole file.
    """
    by_bug, record = baseline.by_bug, record or baseline.record
    text = before = without_table(baseline.text.replace("\r\n", "\n"), "record")
    new = [
        (bug, _old_entries_of(bug, baseline))
        for bug in bugs
        if not all(map(by_bug.match_for, bug.occurrences))
    ]
    migrated = {at for _, old in new for at in old}
    removed = {at for at, entry in enumerate(baseline.entries) if entry in gone} - migrated
    document = tomlkit.parse(text)
    _add_extents(document, bugs)
    if new or record.facts:
        document["format"] = FORMAT if record.facts else WITHOUT_A_RECORD
    if features is not None and document["format"] != 1:
        document = _with_features(document, features)
    if baseline.target is None and target is not None:
        if flags:
            document = _with_key(document, "flags", list(flags))
        document = _with_key(document, "target", target)
    is_as_recorded = baseline.flags is None or set(baseline.flags) == set(flags)
    own_flags = {} if is_as_recorded else {"flags": list(flags)}
    tables = [
        (_entry(bug, [baseline.entries[at] for at in old]) | own_flags, old) for bug, old in new
    ]
    if isinstance(known := document.get("known"), tomlkit.items.Array):
        for position in sorted(removed | migrated, reverse=True):
            del known[position]
        for values, _ in tables:
            known.append(table := tomlkit.inline_table())
            table.update(values)
        text = tomlkit.dumps(document)
    else:
        text, comments = tomlkit.dumps(document), comments_of_tables(text)
        text = without_tables(text, removed | migrated)
        for values, old in tables:
            kept = dict.fromkeys(line for at in old for line in comments[at])
            text += "".join(f"\n{line}" for line in [*kept, _as_table(values)])
    if (text, record.as_toml()) != (before, baseline.record.as_toml()) or not path.exists():
        _write(path, text, record, baseline)
    return Update(sum(not old for _, old in tables), len(removed), len(migrated))


def _write(path: Path, text: str, record: Record, baseline: Baseline) -> None:
    """The record goes last, as it is not for the user to edit."""
    if record.facts:
        text = text.rstrip("\n") + f"\n\n{record.as_toml()}"
    try:
        Baseline.parse(text)
    except Invalid as error:
        raise UsageError(
            f"{path} is left as it is, as the update would spoil it: {error}"
        ) from None
    write_text(path, text.replace("\n", "\r\n") if "\r\n" in baseline.text else text)


def _with_features(document: tomlkit.TOMLDocument, features: Sequence[str]) -> tomlkit.TOMLDocument:
    if "features" in document and set(document.unwrap()["features"]) == set(features):
        return document
    listed = tomlkit.array()
    for at in range(0, len(features), _FEATURES_IN_A_LINE):
        listed.add_line(*features[at : at + _FEATURES_IN_A_LINE])
    listed.add_line(indent="")
    return _with_key(document, "features", listed)


def _with_key(document: tomlkit.TOMLDocument, key: str, value: Any) -> tomlkit.TOMLDocument:
    """A new key goes straight after `format`, as tomlkit would part a comment from its table."""
    if key not in document:
        line = r"""^[ \t]*["']?format["']?[ \t]*=.*$"""
        text = re.sub(line, rf"\g<0>\n{key} = []", document.as_string(), count=1, flags=re.M)
        document = tomlkit.parse(text)
    document[key] = value
    return document


def _old_entries_of(bug: Bug, baseline: Baseline) -> list[int]:
    old = [entry for entry in baseline.entries if entry.scenario]
    used = [
        entry
        for occurrence in bug.occurrences
        for finding in (occurrence.finding, *occurrence.side_effects)
        for entry in baseline_entries.entries_for(finding, occurrence.result, old)
    ]
    return [at for at, entry in enumerate(baseline.entries) if entry in used]


def _entry(bug: Bug, old: Sequence[BaselineEntry]) -> dict[str, Any]:
    reasons = dict.fromkeys(entry.reason for entry in old)
    # A reason that is the first sentences of another adds nothing.
    longest = (
        text for text in reasons if not any(other.startswith(f"{text}. ") for other in reasons)
    )
    reason = "; ".join(longest)
    shown_in = dict.fromkeys(map(without_option_values, bug.scenarios))
    scenarios = [name for name in shown_in if not name.startswith(FROM_FUZZING)]
    entry = {
        "bug": bug.id,
        "kind": bug.kind.value,
        "title": (title := ascii(bug.title)[1:-1]),
        "reason": reason or f"{UNEXPLAINED}: {title}",
        "intermittent": bool(old) and all(entry.intermittent for entry in old),
        "symptoms": bug.symptoms,
        "conditions": [condition for condition in bug.conditions if "=" not in condition],
        "one_of": bug.one_of,
        "options": [condition for condition in bug.conditions if "=" in condition],
        "extent": _extent_of(bug),
        "scenarios": scenarios[:_MOST_SCENARIOS],
    }
    return {key: value for key, value in entry.items() if value}


def _extent_of(bug: Bug) -> tomlkit.items.InlineTable | None:
    extents = [occurrence.finding.details.extent for occurrence in bug.occurrences]
    if (widest := Extent.widest(list(filter(None, extents)))) is None:
        return None
    table = tomlkit.inline_table()
    table.update(asdict(widest))
    return table


def _add_extents(document: tomlkit.TOMLDocument, bugs: Sequence[Bug]) -> None:
    """An entry of an earlier release has none, and would go on excusing any amount."""
    extents = {bug.id: _extent_of(bug) for bug in bugs}
    for table in document.get("known", ()):
        if (extent := extents.get(table.get("bug"))) and "extent" not in table:
            table["extent"] = extent


def _as_table(values: dict[str, Any]) -> str:
    table = tomlkit.table()
    for key, value in values.items():
        table[key] = value
        if isinstance(value, list) and len(str(value)) > 85:
            table[key].multiline(True)
    return f"[[known]]\n{table.as_string()}"
