"""What the loader gives by itself, and which parts of its samples are random."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ...subject.audit.events import SampleRead
from .play import Epoch, Play, counted, identities, repeats_in

_MOST_REPEATS = 0.1


@dataclass
class Reference:
    """Two plays with no workers, or with one if the loader cannot do without."""

    play: Play
    other: Play
    """Its one epoch has the same order, as far as seeds decide that, but other random draws."""

    @property
    def first(self) -> Epoch:
        return self.play.epochs[0]

    @functools.cached_property
    def names(self) -> list[str]:
        return _names_in(self.first.samples)

    @functools.cached_property
    def fixed(self) -> list[str]:
        """The fields of `Epoch.samples` that do not depend on a random draw."""
        first, other = self.first, self.other.epochs[0]
        least = min(len(first.samples), len(other.samples))
        common = {
            name: (counted(first.samples, [name]) & counted(other.samples, [name])).total()
            for name in self.names
        }
        # A shuffled epoch that is cut short, or drops its remainder, has other samples each time.
        exact = [name for name in common if common[name] == least]
        return exact if self.varies(exact) else [n for n in common if common[n] > least / 2]

    def varies(self, names: Sequence[str]) -> bool:
        return len(counted(self.first.samples, names)) > 1

    def tells_apart(self, names: Sequence[str]) -> bool:
        seen = identities(self.first.samples, names)
        return bool(names) and repeats_in(seen) <= _MOST_REPEATS * len(seen)

    def is_always_the_same(self, epoch: Epoch) -> bool:
        """Whether a whole epoch of this play has the samples that any other must have."""
        other = self.other.epochs[0]
        return (
            epoch.is_whole
            and other.is_whole
            and (self.varies(self.fixed) or self.fixed == self.names)
            and counted(epoch.samples, self.fixed) == counted(other.samples, self.fixed)
        )

    @functools.cached_property
    def by_index(self) -> dict[str, dict[str, str]]:
        """For a map-style dataset: each index's fields, less those that have ever differed."""
        reads = defaultdict(list)
        for epoch in (*self.play.epochs, *self.other.epochs):
            for each in epoch.indexed_reads:
                reads[str(each.key)].append(each)
        again = [each for each in reads.values() if len(each) > 1]
        fixed = [
            name
            for name in _names_in([each[0] for each in again])
            if all(len(counted(each, [name])) == 1 for each in again)
        ]
        return {
            key: {name: each[0].fields[name] for name in fixed if name in each[0].fields}
            for key, each in reads.items()
        }

    @property
    def random_fields(self) -> list[str]:
        """Those of the reads that are known to be random. A shuffle alone makes none so."""
        if reads := self.first.indexed_reads:
            fixed = {name for each in self.by_index.values() for name in each}
            return [name for name in _names_in(reads) if name not in fixed]
        is_known = self.first.is_whole or self.tells_apart(self.fixed)
        return [name for name in self.names if is_known and name not in self.fixed]


def _names_in(samples: Sequence[SampleRead]) -> list[str]:
    return list(dict.fromkeys(name for each in samples for name in each.fields))
