"""The events that only an audit's subject reports."""

from __future__ import annotations

from dataclasses import dataclass, field

from ...protocol.events import Event


@dataclass(frozen=True)
class Described(Event):
    """What is known of the loader. It is sent again, as a wrapper may build one only later."""

    frameworks: dict[str, str]
    defaults: dict[str, int | None]
    """Those of `num_workers`, `rank` and `world_size` that it names."""
    workers: int | None
    """The loader's own count. It is None if there is no way to set another."""
    loader_class: str | None
    framework: str | None
    """The built-in target whose loader is used, if any."""
    is_persistent: bool
    has_worker_init: bool
    length: int | None
    """In batches, if the loader says."""
    place: tuple[str, int, str] | None
    """Where the user's function is defined."""


@dataclass(frozen=True)
class Tapped(Event):
    """A process has begun to read a dataset, and will report each read."""

    length: int | None
    place: tuple[str, int, str] | None
    """Where its `__getitem__` or `__iter__` is defined."""


@dataclass(frozen=True)
class SampleRead(Event):
    key: str | None
    """The index, for a map-style dataset."""
    fields: dict[str, str]
    """A digest of each part of the sample."""
    draws: dict[str, str] = field(default_factory=dict)
    """For each generator that has moved since the last read, a digest of its old and new state."""


class StreamEnded(Event):
    """One process has read an iterable dataset to its end."""


@dataclass(frozen=True)
class Delivered(Event):
    """The consumer has a batch. These are the digests of its samples."""

    samples: list[dict[str, str]]


@dataclass(frozen=True)
class HandleUsed(Event):
    """A file that was opened with the loader has been read, or the loader holds a connection."""

    what: str
    attribute: str | None


@dataclass(frozen=True)
class Copied(Event):
    """How much of a large collection of Python objects a forked worker no longer shares."""

    attribute: str
    size: int
    copied: int
    pages: int
    """The sampled pages that `copied` is estimated from."""
    reads: int
