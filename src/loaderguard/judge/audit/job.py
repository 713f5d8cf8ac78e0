"""A job's records, arranged by loader, rank and epoch, and what each epoch was for."""

import enum
import functools
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from ...protocol.records import (
    EpochStart,
    Mark,
    Probe,
    Process,
    Progress,
    Read,
    ReaderStart,
    Setup,
    StreamEnd,
)
from .samples import Samples

_Line = TypeVar("_Line", Read, Probe, ReaderStart, StreamEnd)


class Role(enum.StrEnum):
    TRAINING = "training"
    EVALUATION = "evaluation"
    PEEK = "peek"
    UNKNOWN = "unknown"


@dataclass(eq=False)
class Epoch:
    """One call of `iter(loader)` on one rank."""

    start: EpochStart
    progress: Progress
    marks: list[Mark] = field(default_factory=list)
    reads: list[Read] = field(default_factory=list)
    probes: list[Probe] = field(default_factory=list)
    readers: list[ReaderStart] = field(default_factory=list)
    ends: list[StreamEnd] = field(default_factory=list)

    def __post_init__(self) -> None:
        attempts = {start.reader: start.attempt for start in sorted(self.readers, key=_attempt)}

        def latest(lines: list[_Line]) -> list[_Line]:
            return [
                line for line in lines if line.attempt == attempts.get(line.reader, line.attempt)
            ]

        self.reads, self.probes = latest(self.reads), latest(self.probes)
        self.readers, self.ends = latest(self.readers), latest(self.ends)

    @property
    def setup(self) -> Setup:
        return self.start.setup

    @property
    def number(self) -> int:
        """As the user would count, who does not take a peek for an epoch."""
        return self.start.number - self.start.before.peeks

    @property
    def is_complete(self) -> bool:
        """A loop may take every batch, and never ask for the one after the last."""
        progress = self.progress
        if progress.has_failed or progress.is_finished:
            return not progress.has_failed
        if self.setup.is_stream:
            has_ended = len(self.ends) >= max(1, self.setup.workers)
            return has_ended and progress.batches >= sum(end.batches for end in self.ends)
        return progress.batches == self.setup.batches and (
            progress.is_closed or self.setup.sampling.replaces is not None
        )

    @property
    def role(self) -> Role:
        progress = self.progress
        # One update after one batch may follow a peek by chance, unless it happens again and again.
        is_no_peek = self.is_complete or self.start.before.trained_on_one or progress.batches > 1
        if progress.updates > 1 or (progress.updates and progress.batches <= 2 and is_no_peek):
            return Role.TRAINING
        if progress.batches <= 1 and not self.is_complete:
            return Role.PEEK
        if 2 * progress.without_gradients > progress.batches:
            return Role.EVALUATION
        # Until an epoch is over, its first update may be yet to come.
        is_over = progress.is_closed and not progress.updates
        return Role.EVALUATION if is_over and self.start.updates else Role.UNKNOWN

    @functools.cached_property
    def delivered(self) -> list[tuple[int, Read]]:
        """The recorded batches that the consumer has taken, each with its number in the epoch."""
        numbered = sorted(((self._number_of(read), read) for read in self.reads), key=_first)
        if self.progress.is_finished:
            return numbered
        return [(number, read) for number, read in numbered if number < self.progress.batches]

    def _number_of(self, read: Read) -> int:
        """Workers take turns, and one whose stream has ended is passed over."""
        workers = self.setup.workers
        if workers <= 1 or not self.setup.has_readers:
            return read.batch
        turns = read.batch * workers + read.reader
        return turns - sum(
            max(0, read.batch + (end.reader < read.reader) - end.batches) for end in self.ends
        )

    @functools.cached_property
    def samples(self) -> Samples:
        """All that were delivered, or an even sample of them."""
        level = max((read.level for _, read in self.delivered), default=0)
        return Samples.of(self.delivered).thinned(level)

    @functools.cached_property
    def head(self) -> Samples:
        """The start of the epoch, in order and with none left out."""
        whole = itertools.takewhile(lambda pair: not pair[1].level, self.delivered)
        first = [pair for at, pair in enumerate(whole) if pair[0] == at]
        return self.samples if len(first) == len(self.delivered) else Samples.of(first)

    @functools.cached_property
    def sample_count(self) -> int:
        """This is exact unless the epoch is both sampled and in batches of varying size."""
        last = {read.reader: read for _, read in self.delivered}
        if self.progress.is_finished and self.ends and len(self.ends) >= len(last):
            return sum(end.samples for end in self.ends)
        samples = sum(read.samples for read in last.values())
        batches = sum(read.batch + 1 for read in last.values())
        size = self.setup.batch_size or samples / max(1, batches)
        is_sampled = any(read.level for read in last.values()) or not self.reads
        unrecorded = max(0, self.progress.batches - batches) if is_sampled else 0
        return samples + round(size * unrecorded)

    @property
    def largest_batch(self) -> int:
        return self.setup.batch_size or max(Counter(self.head.batches).values(), default=1)

    @property
    def is_shuffled(self) -> bool:
        """Whether its sampler, or the code of its stream, is one that draws an order."""
        by_stream = self.setup.is_stream and any(reader.shuffles for reader in self.readers)
        return self.setup.sampling.is_random or by_stream

    @property
    def draws(self) -> list[str]:
        """The generators that were drawn from while batches were read."""
        return list(dict.fromkeys(draw.generator for probe in self.probes for draw in probe.draws))

    @property
    def sizes(self) -> dict[str, int]:
        """The bytes of each field of one sample."""
        return {name: size for probe in self.probes for name, size in probe.sizes.items()}

    def probes_by_reader(self) -> list[list[Probe]]:
        found = defaultdict(list)
        for probe in self.probes:
            found[probe.reader].append(probe)
        return list(found.values())


def _attempt(start: ReaderStart) -> int:
    return start.attempt


def _first(pair: tuple[int, Read]) -> int:
    return pair[0]


@dataclass(eq=False)
class Rank:
    process: Process
    epochs: list[Epoch]
    """Those of all of its loaders, in the order in which they began."""

    @property
    def number(self) -> int:
        return self.process.rank

    def stage_before(self, role: Role, model: int, time: float = math.inf) -> set[str]:
        """The loader that the model was last trained on by then, and those read along with it."""
        earlier = [e for e in self.epochs if e.role is role and e.start.time < time]
        earlier = [epoch for epoch in earlier if epoch.progress.model == model]
        began = earlier[-1].start.time if earlier else 0
        return {e.start.loader for e in earlier if e.start.time + e.progress.seconds >= began}


@dataclass(eq=False)
class Share:
    """One loader on one rank."""

    rank: Rank
    epochs: list[Epoch]
    trains: Role
    """The role that the laws of training take as theirs."""

    @functools.cached_property
    def training(self) -> list[Epoch]:
        return [epoch for epoch in self.epochs if epoch.role is self.trains]

    @property
    def used(self) -> list[Epoch]:
        return [epoch for epoch in self.epochs if epoch.role is not Role.PEEK]

    def successive(self) -> Iterator[tuple[Epoch, Epoch]]:
        """Pairs of training epochs of one model. Another model is another experiment."""
        for earlier, later in itertools.pairwise(self.training):
            if earlier.progress.model == later.progress.model:
                yield earlier, later


Round = list[tuple[Rank, Epoch]]
"""The same epoch on each rank that has it."""


@dataclass(eq=False)
class Loader:
    job: "Job"
    shares: list[Share]

    @property
    def setup(self) -> Setup:
        return self.shares[0].epochs[-1].setup

    @property
    def is_trained_on(self) -> bool:
        return any(share.training for share in self.shares)

    @property
    def role(self) -> Role:
        roles = {epoch.role for share in self.shares for epoch in share.epochs}
        return next(
            r for r in (Role.TRAINING, Role.EVALUATION, Role.UNKNOWN, Role.PEEK) if r in roles
        )

    def rounds(self, role: Role) -> list[Round]:
        """Ranks that train together begin an epoch after the same number of updates."""
        found: dict[tuple[int, int], Round] = defaultdict(list)
        for share in self.shares:
            epochs = (epoch for epoch in share.epochs if epoch.role is role)
            for updates, same in itertools.groupby(epochs, lambda epoch: epoch.start.updates):
                first, *later = same
                for epoch in (first, *later):
                    found[updates, epoch.number - first.number].append((share.rank, epoch))
        return [found[key] for key in sorted(found)]


@dataclass(eq=False)
class Job:
    """One launch of one program."""

    ranks: list[Rank]
    is_over: bool
    has_failed: bool = False
    """Whether it ended with an error, or hangs."""

    @property
    def world_size(self) -> int:
        return max(rank.process.world_size for rank in self.ranks)

    @property
    def missing_ranks(self) -> list[int]:
        return sorted(set(range(self.world_size)) - {rank.number for rank in self.ranks})

    @functools.cached_property
    def trains(self) -> Role:
        """In a job that shows no update of a model, any loader may be the one that it trains on."""
        epochs = [epoch for rank in self.ranks for epoch in rank.epochs]
        has_updates = any(epoch.progress.updates or epoch.start.updates for epoch in epochs)
        has_a_model = any(epoch.start.model for epoch in epochs)
        return Role.UNKNOWN if self.is_over and not (has_updates or has_a_model) else Role.TRAINING

    @functools.cached_property
    def loaders(self) -> list[Loader]:
        found: dict[str, list[Share]] = defaultdict(list)
        for rank in self.ranks:
            by_name = defaultdict(list)
            for epoch in rank.epochs:
                by_name[epoch.start.loader].append(epoch)
            for name, epochs in by_name.items():
                found[name].append(Share(rank, epochs, self.trains))
        return [Loader(self, shares) for shares in found.values()]


def jobs_of(processes: Iterable[Rank], *, is_over: bool, has_failed: bool = False) -> list[Job]:
    """A script may launch several programs, or one again. Each launch is judged by itself."""
    launches: dict[tuple[str, int, int], list[Rank]] = defaultdict(list)
    seen: dict[tuple[str, int, int], int] = defaultdict(int)
    for rank in sorted(processes, key=lambda rank: rank.process.started):
        for epoch in rank.epochs:
            epoch.progress.is_closed |= is_over
        kind = rank.process.program, rank.process.world_size
        launches[*kind, seen[*kind, rank.number]].append(rank)
        seen[*kind, rank.number] += 1
    return [
        Job(sorted(ranks, key=lambda rank: rank.number), is_over, has_failed)
        for ranks in launches.values()
    ]


def some_of(items: Sequence[Round], most: int) -> list[Round]:
    """The first ones and the last."""
    return list(items) if len(items) <= most else [*items[: most - 1], items[-1]]
