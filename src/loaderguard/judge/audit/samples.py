"""The recorded samples of an epoch, as columns of digests."""

import functools
import itertools
import struct
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self
from zlib import crc32

from ...protocol.records import Read, is_kept

Identity = tuple[int, ...]


@dataclass
class Samples:
    keys: list[int]
    """Each one's index in the base dataset, or for a stream a digest of the whole sample."""
    readers: list[int]
    batches: list[int]
    """The number of each one's batch in the epoch."""
    fields: dict[str, list[int]]
    level: int = 0
    """One sample in 2**level is here."""

    @classmethod
    def of(cls, reads: Sequence[tuple[int, Read]]) -> Self:
        """Only the fields that every batch has are kept."""
        reads = [(number, read) for number, read in reads if read.keys]
        names = _common(read.fields for _, read in reads)
        found = cls([], [], [], {name: [] for name in names})
        for number, read in reads:
            keys = array("q", bytes.fromhex(read.keys))
            found.keys += keys
            found.readers += [read.reader] * len(keys)
            found.batches += [number] * len(keys)
            for name in names:
                found.fields[name] += array("I", bytes.fromhex(read.fields[name]))
        return found

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        level = max((part.level for part in parts), default=0)
        parts = [part.thinned(level) for part in parts]
        return cls(
            [key for part in parts for key in part.keys],
            [reader for part in parts for reader in part.readers],
            [batch for part in parts for batch in part.batches],
            {
                name: [digest for part in parts if part for digest in part.fields[name]]
                for name in common_fields(parts)
            },
            level,
        )

    def __len__(self) -> int:
        return len(self.keys)

    def where(self, chosen: Iterable[object]) -> Self:
        mask = list(chosen)

        def some(column: list[int]) -> list[int]:
            return list(itertools.compress(column, mask))

        fields = {name: some(column) for name, column in self.fields.items()}
        return type(self)(
            some(self.keys), some(self.readers), some(self.batches), fields, self.level
        )

    def thinned(self, level: int) -> Self:
        if level <= self.level:
            return self
        fewer = self.where(is_kept(key, level) for key in self.keys)
        fewer.level = level
        return fewer

    def by_reader(self) -> list[Self]:
        return [self.where(r == reader for r in self.readers) for reader in sorted({*self.readers})]

    def identities(self, names: Iterable[str] | None = None) -> list[Identity]:
        """Each sample's digests in these fields. By default, in all."""
        names = self.fields if names is None else names
        return list(zip(*(self.fields[name] for name in names), strict=True))

    @functools.cached_property
    def place_of(self) -> dict[int, int]:
        """Where each key first comes."""
        return {key: at for at, key in reversed(list(enumerate(self.keys)))}

    @functools.cached_property
    def telling_fields(self) -> list[str]:
        """A field that only repeats the index says nothing of which data it came from."""
        echo = [crc32(struct.pack("q", key)) for key in self.keys[:_ECHO_SAMPLES]]
        return [name for name, column in self.fields.items() if column[:_ECHO_SAMPLES] != echo]

    def estimate(self, count: int) -> int:
        """How many samples of the epoch so many of these stand for."""
        return count << self.level


_ECHO_SAMPLES = 8


def common_fields(parts: Iterable[Samples]) -> list[str]:
    return _common(part.fields for part in parts if part)


def _common(tables: Iterable[Iterable[str]]) -> list[str]:
    first, *others = [*tables] or [()]
    shared = set(first).intersection(*others)
    return [name for name in first if name in shared]


def agreement(one: Samples, other: Samples) -> tuple[int, dict[str, float]]:
    """The number of keys in both, and for each field the share of those on which they agree."""
    pairs = [(at, other.place_of[key]) for key, at in one.place_of.items() if key in other.place_of]
    return len(pairs), {
        name: sum(one.fields[name][a] == other.fields[name][b] for a, b in pairs) / len(pairs)
        for name in (common_fields([one, other]) if pairs else ())
    }


def repeats_in(values: Sequence[object]) -> int:
    return len(values) - len(set(values))
