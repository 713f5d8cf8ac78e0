"""One play of an audit, as epochs of samples."""

import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from ...core.stacks import Stack
from ...protocol.events import EndOfEpoch, Event, Raised
from ...steps import Finish
from ...subject.audit.events import (
    Copied,
    Delivered,
    Described,
    HandleUsed,
    SampleRead,
    StreamEnded,
    Tapped,
)
from ..history import GaveUp, History, Observation
from ..waits import with_users_code_first

Identity = tuple[str | None, ...]


@dataclass
class Epoch:
    reads: list[SampleRead] = field(default_factory=list)
    """What the dataset gave, in any process. That includes what was only read ahead."""
    batches: list[Delivered] = field(default_factory=list)
    copies: list[Copied] = field(default_factory=list)
    has_ended: bool = False
    """It is false if the budget, an error or a hang cut the epoch short."""
    streams_ended: int = 0
    samples: list[SampleRead] = field(default_factory=list)
    """The reads of a stream, as collation may pad or mix them. Otherwise, what was delivered."""
    is_whole: bool = False
    """Whether `samples` is the epoch's, with none missing and none from the next."""

    @property
    def batch_size(self) -> int:
        return max((len(each.samples) for each in self.batches), default=1)

    @property
    def shares(self) -> list[list[SampleRead]]:
        """The samples by the process that read them. What was delivered is all one share."""
        shares: dict[int, list[SampleRead]] = {}
        for each in self.samples:
            shares.setdefault(each.pid, []).append(each)
        return list(shares.values())

    @property
    def indexed_reads(self) -> list[SampleRead]:
        return [each for each in self.reads if each.key is not None]


@dataclass
class Play:
    history: History
    workers: int | None
    """None if the loader was left as it is written."""

    @property
    def label(self) -> str:
        return label_of(self.workers)

    @property
    def seconds(self) -> float:
        """From the start of its first epoch to its last batch or step."""
        times = [
            e.time for e in self.history.events if e.step > 0 and not isinstance(e, Observation)
        ]
        return max(times, default=0.0) - min(times, default=0.0)

    @property
    def described(self) -> Described:
        return [*self.history.all(Described)][-1]

    @property
    def error(self) -> Raised | None:
        return self.history.first(Raised)

    @property
    def has_read_an_epoch(self) -> bool:
        return self._got_past(self.history.program.index(Finish()))

    @property
    def went_well(self) -> bool:
        """As far as its exit."""
        return self._got_past(len(self.history.program) - 2)

    def _got_past(self, step: int) -> bool:
        """Whether it gave batches, and met no error, hang or crash up to there."""
        history = self.history
        trouble = (each for kind in (Observation, Raised, GaveUp) for each in history.all(kind))
        is_untroubled = all(each.step > step for each in trouble)
        return history.has(Delivered) and history.last_step > step and is_untroubled

    @property
    def handles(self) -> list[HandleUsed]:
        return list(self.history.all(HandleUsed))

    @property
    def dataset(self) -> Tapped | None:
        return self.history.first(Tapped)

    @functools.cached_property
    def epochs(self) -> list[Epoch]:
        starts = [at for at, step in enumerate(self.history.program) if step.starts_epoch]
        epochs = [Epoch() for _ in starts]
        for event in self.history.events if starts else ():
            # A loader may begin to read when it is built.
            _add(event, epochs[sum(event.step >= each for each in starts[1:])])
        for each in epochs:
            self._choose_samples(each)
        return epochs

    def _choose_samples(self, epoch: Epoch) -> None:
        if epoch.reads and not epoch.indexed_reads and self.described.loader_class is None:
            epoch.samples = epoch.reads
            epoch.is_whole = epoch.has_ended and epoch.streams_ended == (self.workers or 1)
        else:
            epoch.samples = [SampleRead(None, s) for each in epoch.batches for s in each.samples]
            epoch.is_whole = epoch.has_ended

    def definition(self, *, of_function: bool = False) -> list[Stack]:
        """Where the dataset is defined, if that is in the user's code. Otherwise, the function."""
        places = {"the loader is made in": self.described.place}
        if self.dataset and not of_function:
            places = {"the samples are read in": self.dataset.place, **places}
        stacks = [Stack(name, [self.history.frame(*at)]) for name, at in places.items() if at]
        return [each for each in with_users_code_first(stacks) if each.place][:1]


def label_of(workers: int | None) -> str:
    if workers is None:
        return "as written"
    return f"with {workers or 'no'} worker{'s' * (workers != 1)}"


def _add(event: Event, epoch: Epoch) -> None:
    match event:
        case SampleRead():
            epoch.reads.append(event)
        case Delivered():
            epoch.batches.append(event)
        case Copied():
            epoch.copies.append(event)
        case StreamEnded():
            epoch.streams_ended += 1
        case EndOfEpoch():
            epoch.has_ended = True


def identities(samples: Sequence[SampleRead], names: Sequence[str]) -> list[Identity]:
    return [tuple(map(each.fields.get, names)) for each in samples]


def counted(samples: Sequence[SampleRead], names: Sequence[str]) -> Counter[Identity]:
    return Counter(identities(samples, names))


def repeats_in(values: Sequence[object]) -> int:
    return len(values) - len(set(values))
