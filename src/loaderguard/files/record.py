"""A baseline's record: what the loader did in each case, and the table that stores it."""

import itertools
import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Self

import msgspec

from ..core.aspects import ASPECTS
from .reading import Invalid
from .schema import Line

_HEADING = "[record]  # What the loader did. Only --update-baseline should edit this table."
_OR = " or "
_CORES = ("cores", "usable cores")
_KEYS_IN_A_LINE = 60

_Row = Annotated[
    list[Line], msgspec.Meta(min_length=3, description="a case, what it did, and the cases' keys")
]
StoredRecord = dict[str, dict[str, Line] | list[_Row]]
"""`versions`, and the rows of each aspect."""


@dataclass(frozen=True)
class Seen:
    """What the runs of one case showed. A report stores these."""

    key: str
    """A digest of the case's content."""
    name: str
    facts: dict[str, list[str]]
    """For each aspect, the distinct words that the runs gave."""
    steady: list[str]
    """The aspects that do not vary from run to run, in this case or in those like it."""

    def __post_init__(self) -> None:
        if not (all(self.facts.values()) and self.facts.keys() >= set(self.steady)):
            raise ValueError("an aspect has no words")
        if not all(_fit(aspect, words) for aspect, words in self.facts.items()):
            raise ValueError("a limit is not a number")

    def agreed_on(self, aspect: str) -> str:
        return max(self.facts[aspect], key=float) if _is_a_limit(aspect) else self.facts[aspect][0]


@dataclass(frozen=True)
class Difference:
    aspect: str
    name: str
    """The name of the case."""
    was: str
    now: Sequence[str]
    """The distinct words of its runs."""

    @property
    def title(self) -> str:
        return ASPECTS[self.aspect].title

    @property
    def before(self) -> str:
        return f"{self.was} {ASPECTS[self.aspect].unit}".rstrip()

    @property
    def after(self) -> str:
        if unit := ASPECTS[self.aspect].unit:
            return f"{min(self.now, key=float)} {unit}"
        return self.now[0] if len(self.now) == 1 else f"different in each run, as in {self.now[0]}"

    def __str__(self) -> str:
        return f"{self.title}. In {self.name} it was {self.before}, and is {self.after}"


@dataclass(frozen=True)
class Record:
    versions: Mapping[str, str] = field(default_factory=dict)
    """Of Python, the dependencies and the machine. Partial updates may have left several."""
    facts: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """For each aspect, the words by the key of their case."""
    names: Mapping[tuple[str, str], str] = field(default_factory=dict)
    """For each aspect and words, the name of one case that has them. It is only for readers."""

    def differs(self, aspect: str, key: str, now: Collection[str], room: float = 1) -> bool:
        """Whether no run gave what is recorded. A limit is given so many times its `room`."""
        was = self.facts.get(aspect, {}).get(key)
        if was is None or aspect not in ASPECTS or not now:
            return False
        if ASPECTS[aspect].unit:
            return min(map(float, now)) > room * ASPECTS[aspect].most_allowed(float(was))
        return was not in now

    def differences_in(self, cases: Sequence[Seen], room: float = 1) -> list[Difference]:
        """One for each aspect, in the first case that shows it."""
        found = {
            aspect: Difference(aspect, case.name, self.facts[aspect][case.key], now)
            for case in reversed(cases)
            for aspect, now in case.facts.items()
            if self.differs(aspect, case.key, now, room)
        }
        return [found[aspect] for aspect in ASPECTS if aspect in found]

    def room_on(self, versions: Mapping[str, str]) -> float:
        """A loader may size its pools by the machine's cores, so its limits may grow with them."""
        ratios = [1.0]
        for name in _CORES:
            counts = re.findall(r"[1-9]\d{0,8}", self.versions.get(name, ""))
            if counts and versions.get(name, "").isdecimal():
                ratios.append(float(versions[name]) / min(map(int, counts)))
        return max(ratios)

    def other_versions(self, versions: Mapping[str, str]) -> str | None:
        """A remark for a change, if anything but the loader may have made it."""
        others = [
            f"{name} was {was} and is {versions.get(name, 'not loaded')}"
            for name, was in self.versions.items()
            if was != versions.get(name)
        ]
        return f"Since the record was made, {'; '.join(others)}." if others else None

    def updated(self, cases: Sequence[Seen], versions: Mapping[str, str], *, whole: bool) -> Self:
        """The cases come smallest first. Unless they are the `whole`, the others are kept."""
        rerun, rerun_names = {case.key for case in cases}, {case.name for case in cases}
        facts = {
            aspect: {key: words for key, words in by_key.items() if not (whole or key in rerun)}
            for aspect, by_key in self.facts.items()
        }
        kept_versions = self.versions if any(facts.values()) else {}
        names: dict[tuple[str, str], str] = {}
        for case in cases:
            for aspect in case.steady:
                words = self._unless_close(aspect, case.key, case.agreed_on(aspect))
                facts.setdefault(aspect, {})[case.key] = words
                names.setdefault((aspect, words), case.name)
        for fact, name in self.names.items():
            if not whole and name not in rerun_names:
                names[fact] = name
        joined = {
            name: _OR.join(dict.fromkeys([*kept_versions.get(name, now).split(_OR), now]))
            for name, now in versions.items()
        }
        return type(self)(joined, {name: facts[name] for name in facts if facts[name]}, names)

    def _unless_close(self, aspect: str, key: str, words: str) -> str:
        """Noise in a limit does not change the file, and small steps cannot add up unseen."""
        was = self.facts.get(aspect, {}).get(key)
        if was is None or not _is_a_limit(aspect):
            return words
        low, high = sorted([float(was), float(words)])
        return was if high <= ASPECTS[aspect].most_allowed(low) else words

    @classmethod
    def of(cls, stored: StoredRecord) -> Self:
        versions, facts = stored.get("versions", {}), {}
        names: dict[tuple[str, str], str] = {}
        if not isinstance(versions, dict):
            raise Invalid("record.versions", "must be keys and values")
        for aspect, rows in stored.items():
            if aspect == "versions":
                continue
            if not isinstance(rows, list):
                raise Invalid(f"record.{aspect[:60]}", "must be a list")
            if not _fit(aspect, [row[1] for row in rows]):
                raise Invalid(f"record.{aspect}", "must have numbers")
            facts[aspect] = {key: row[1] for row in rows for key in " ".join(row[2:]).split()}
            names |= {(aspect, words): name for name, words, *_ in rows}
        return cls(versions, facts, names)

    def as_toml(self) -> str:
        """Cases that did the same share a row, so an edit changes few lines."""
        pairs = ", ".join(f"{_quoted(k)} = {_quoted(v)}" for k, v in sorted(self.versions.items()))
        lines = [_HEADING, f"versions = {{ {pairs} }}"]
        for aspect in sorted(self.facts):
            keys: dict[str, list[str]] = {}
            for key, words in sorted(self.facts[aspect].items()):
                keys.setdefault(words, []).append(key)
            lines.append(f"{aspect if aspect in ASPECTS else _quoted(aspect)} = [")
            for name, words in sorted((self.names.get((aspect, w), "other"), w) for w in keys):
                lines += _row(name, words, keys[words])
            lines.append("]")
        return "\n".join(lines) + "\n"


def _is_a_limit(aspect: str) -> bool:
    return aspect in ASPECTS and bool(ASPECTS[aspect].unit)


def _fit(aspect: str, words: Collection[str]) -> bool:
    number = r"-?\d+(\.\d+)?(e[+-]\d+)?"
    return not _is_a_limit(aspect) or all(re.fullmatch(number, text) for text in words)


def _row(name: str, words: str, keys: Sequence[str]) -> Iterator[str]:
    """Many keys get a line for each first letter, so that a new key changes only one."""
    start = f"    [{_quoted(name)}, {_quoted(words)},"
    if len(keys) <= _KEYS_IN_A_LINE:
        yield f"{start} {_quoted(' '.join(keys))}],"
        return
    yield start
    for _, line in itertools.groupby(keys, key=lambda key: key[0]):
        yield f"        {_quoted(' '.join(line))},"
    yield "    ],"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
