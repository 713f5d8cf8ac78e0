"""What a scenario says about its probe dataset."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

from ..core.fields import between, one_of
from ..core.values import ARRAYS, DRAWN, LAYOUTS, OTHERS, source_of

FAILURE_MESSAGE = "the probe dataset fails on sample"
LONG, STRIDE = 20_000, 100
"""A dataset that is longer than LONG reports only one read in each STRIDE."""


def _samples() -> Any:
    return between(0, 999_999, default=(), names_samples=True)


@dataclass(frozen=True)
class Dataset:
    """What the probe dataset is like. Its samples are numbered from 0."""

    length: int = between(0, 1_000_000, default=40)
    kind: str = "map"
    """One of `dataset_kinds()`."""
    structure: str = one_of("default", "dict", "nested", "tuple", "array", "subclass", "text")
    """`default` is the first of dict, tuple and array that the target can batch."""
    array_bytes: int = between(8, 1 << 26, default=8)
    text_bytes: int = between(0, 1 << 26, default=0)
    piece_size: int = between(1, 1_000_000, default=4)
    """Samples in each chunk or shard."""
    shares: tuple[int, ...] = between(0, 1_000_000, default=())
    """How many samples of an iterable dataset workers 1, 2 ... get. Worker 0 gets the rest."""
    slow: tuple[int, ...] = _samples()
    slow_seconds: float = between(0, 5, default=0.02)
    failing: tuple[int, ...] = _samples()
    error: str = one_of("plain", "two-arguments", "unpicklable", "StopIteration", "local-class")
    """The kind of exception that a failing sample raises."""
    exiting: tuple[int, ...] = _samples()
    """The first worker process to read one of these ends, with status 0."""
    unpicklable: tuple[int, ...] = _samples()
    """Samples whose text leaf refuses to be pickled."""
    sent_late: tuple[int, ...] = _samples()
    """Samples that a worker's background thread is still pickling as that worker's exit ends."""
    needs_mode: bool = False
    """Each read runs a transform that fails once the execution mode has been left."""
    draws: bool = False
    """Each read draws from the global random generators, which the program has seeded."""
    epoch_aware: bool = False
    """The dataset has `set_epoch`, and each read says which epoch its copy is in."""
    rewinds: bool = False
    """An iterable's iterator starts over when it is asked again after its end."""
    tensors: bool = False
    """Each sample holds a tensor of the framework in place of the array."""
    splits: bool = True
    """A pass over an iterable dataset yields only the calling worker's share."""
    splits_by_rank: bool = False
    """Whether the dataset yields only the calling rank's share, for a loader with no `rank`."""
    ends_late: bool = False
    """An iterable's pass takes `slow_seconds` to end after its last sample."""
    blank: tuple[int, ...] = _samples()
    """Samples that are `blank_as` and no more. A loader may refuse them, or leave them out."""
    blank_as: str = one_of("None", "[]", "0")
    cached: bool = False
    """Each read of a sample gives the same object, as from a dataset that is held in memory."""
    native: tuple[int, ...] = _samples()
    """Reading one of these takes `slow_seconds` in native code, which lets go of the GIL."""
    collecting: tuple[int, ...] = _samples()
    """The garbage collector runs inside the read of these, on whatever thread that is."""
    hooks: bool = False
    """The dataset has `on_epoch_begin()` and `on_epoch_end()`."""
    failing_hook: str = one_of("none", "on_epoch_begin", "on_epoch_end", "callback")
    """`callback` is what the loader is given as its `collate_fn` or `worker_init_fn`."""
    open_file: bool = False
    """The dataset reads through an open file, and has `reopen()` for a worker to call."""
    pickling: str = one_of("works", "once", "into-an-error")
    """How the dataset itself travels to a spawned worker."""
    shuffles: str = one_of("never", "in-set_epoch", "each-pass")
    """The dataset shuffles itself, unseeded: when told an epoch after 0, or in each pass."""
    counts_epochs: bool = False
    """An iterable has `set_epoch`, and each of its passes also advances the number by itself."""
    has_finally: str = one_of("none", "read", "pass")
    """A `finally` block surrounds each read, or each pass of an iterable."""
    attached: str = one_of("nothing", "array", "read-only", "views")
    """What each sample's text carries past collation: an array, or views of a tensor."""
    extra: str = one_of("nothing", *ARRAYS, *OTHERS, DRAWN)
    """The kind of value that each sample, which must be a dict, also has under the key `extra`."""
    layout: str = one_of(*LAYOUTS)
    """The shape and strides of that value, if it is an array."""
    batched: bool = False
    """A map-style dataset also has `__getitems__`."""
    drawn: str = ""
    """With the extra value `drawn`, a list as a Python literal. Samples take its values in turn."""

    @property
    def source_of_extra(self) -> str:
        return source_of(self.extra, self.layout, self.drawn)

    @property
    def has_set_epoch(self) -> bool:
        return self.epoch_aware or self.keeps_its_epoch

    @property
    def keeps_its_epoch(self) -> bool:
        """Whether the number is in the attribute `epoch`, where a loader may find it."""
        return self.counts_epochs or self.shuffles == "in-set_epoch"

    @property
    def needs_text(self) -> bool:
        special = self.text_bytes or self.unpicklable or self.sent_late
        return bool(special) or self.attached != "nothing"

    @property
    def has_hooks(self) -> bool:
        return self.hooks or self.open_file

    @property
    def may_be_refused(self) -> bool:
        """Whether a correct loader may be unable to collate its samples."""
        return self.has_odd_samples or self.structure in ("subclass", "text")

    @property
    def has_odd_samples(self) -> bool:
        """Whether the refusal may come at any batch, and not only at the first."""
        return bool(self.blank) or self.extra != "nothing"

    @property
    def unsendable(self) -> tuple[int, ...]:
        """Samples that cannot leave a worker process as they are. Any error will do for them."""
        is_stuck = self.error in ("unpicklable", "local-class")
        return self.unpicklable + (self.failing if is_stuck else ())

    @property
    def special_samples(self) -> dict[str, tuple[int, ...]]:
        """The samples that each field singles out."""
        names = [field.name for field in fields(self) if field.metadata.get("names_samples")]
        return {name: getattr(self, name) for name in names}

    def share_of(self, worker: int, num_workers: int) -> range:
        """The samples that one worker's pass over an iterable dataset yields."""
        if not self.splits:
            return range(self.length)
        if not self.shares:
            return range(worker, self.length, max(1, num_workers))
        others = [*self.shares, *[0] * num_workers][: max(0, num_workers - 1)]
        rest = range(self.length)
        if worker == 0:
            return rest[sum(others) :]
        return rest[sum(others[: worker - 1]) : sum(others[:worker])]

    def pieces(self) -> list[range]:
        samples = range(self.length)
        return [samples[i : i + self.piece_size] for i in samples[:: self.piece_size]]
