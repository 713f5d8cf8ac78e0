"""What every report says of each loader, bugs or none."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Annotated

from msgspec import Meta

from ...core.stacks import Frame
from .job import Epoch, Loader, Role, Share
from .resources import HIGH_WAIT, slowest_lines
from .samples import Samples

_BINS = 96
_RANKS_DRAWN = 4
_ROUNDS_COUNTED = 3


@dataclass
class Strip:
    """Which samples one rank saw in one epoch."""

    epoch: int
    rank: int | None
    """None stands for all together."""
    seen: Annotated[list[float], Meta(min_length=1)]
    """For each stretch of the data, the share that came, or if any came twice, the mean times."""


@dataclass
class SlowLine:
    place: Frame
    share: float


@dataclass
class LoaderSummary:
    dataset: str
    role: Role
    built_at: Frame | None
    workers: int
    epochs: int
    samples: int
    distinct_samples: int
    """These two are of one epoch, over all ranks."""
    is_estimate: bool
    batches_by_rank: dict[str, int]
    """In all epochs."""
    waiting: float
    """The share of its epochs' time that was spent waiting for a batch."""
    slowest_lines: list[SlowLine] = field(default_factory=list)
    is_by_index: bool = True
    """Whether the strips are in the order of the indices, or in that of first sight."""
    strips: list[Strip] = field(default_factory=list)
    wait_over_time: list[tuple[float, float]] = field(default_factory=list)
    """Seconds spent in its epochs so far, and the share spent waiting since the point before."""


def summary_of(loader: Loader) -> LoaderSummary:
    share, setup = loader.shares[0], loader.setup
    rounds = [
        [epoch for _, epoch in round_] for round_ in loader.rounds(loader.role)[:_ROUNDS_COUNTED]
    ]
    epochs = max(rounds, key=lambda same: sum(epoch.sample_count for epoch in same))
    seen, total = (
        Samples.joined([epoch.samples for epoch in epochs]),
        sum(e.sample_count for e in epochs),
    )
    is_sharded = len({epoch.start.contents for epoch in epochs}) > 1 and seen.fields
    distinct = len({*seen.identities()} if is_sharded else {*seen.keys})
    last = share.epochs[-1]
    seconds = last.start.before.seconds + last.progress.seconds
    waiting = (last.start.before.waited + last.progress.waited) / seconds if seconds else 0.0
    lines = slowest_lines(share.epochs) if waiting >= HIGH_WAIT else []
    return LoaderSummary(
        setup.dataset,
        loader.role,
        setup.built_at,
        setup.workers,
        share.used[-1].number + 1 if share.used else 0,
        total,
        round(total * distinct / len(seen)) if seen.level and seen else distinct,
        bool(seen.level),
        {str(own.rank.number): _batches(own) for own in loader.shares},
        round(waiting, 3),
        [SlowLine(line, round(part, 2)) for line, part in lines],
        _is_by_index(loader),
        _strips(loader),
        _wait_over_time(share),
    )


def _batches(share: Share) -> int:
    return share.epochs[-1].start.before.batches + share.epochs[-1].progress.batches


def _is_by_index(loader: Loader) -> bool:
    length, first = loader.setup.base_length, loader.shares[0].epochs[0].samples
    return length is not None and all(0 <= key < length for key in first.keys)


def _strips(loader: Loader) -> list[Strip]:
    rows: list[tuple[int, int | None, Samples]] = []
    for round_ in loader.rounds(loader.role):
        number = round_[0][1].number
        rows += ((number, rank.number, epoch.samples) for rank, epoch in round_[:_RANKS_DRAWN])
        if len(round_) > 1:
            rows.append((number, None, Samples.joined([epoch.samples for _, epoch in round_])))
    level = max(samples.level for _, _, samples in rows)
    keys = [samples.thinned(level).keys for _, _, samples in rows]
    length = (loader.setup.base_length or 1) if _is_by_index(loader) else 0
    if not length:
        places = {key: at for at, key in enumerate(dict.fromkeys(k for own in keys for k in own))}
        keys, length, level = [[places[key] for key in own] for own in keys], len(places) or 1, 0
    return [
        Strip(number, rank, _stretches(own, length, level))
        for (number, rank, _), own in zip(rows, keys, strict=True)
    ]


def _stretches(keys: list[int], length: int, level: int) -> list[float]:
    bins = min(_BINS, length)
    came, distinct = (Counter(key * bins // length for key in some) for some in (keys, {*keys}))
    sizes = (math.ceil((n + 1) * length / bins) - math.ceil(n * length / bins) for n in range(bins))
    return [
        round(
            came[n] / distinct[n] if came[n] > distinct[n] else min(1, (came[n] << level) / size), 2
        )
        for n, size in enumerate(sizes)
    ]


def _wait_over_time(share: Share) -> list[tuple[float, float]]:
    points, seconds, waited = [], 0.0, 0.0
    for epoch in share.epochs:
        for at, spent in _marks_of(epoch):
            now = epoch.start.before.seconds + at, epoch.start.before.waited + spent
            if now[0] > seconds:
                part = min(1.0, max(0.0, (now[1] - waited) / (now[0] - seconds)))
                points.append((round(now[0], 3), round(part, 3)))
                seconds, waited = now
    return points


def _marks_of(epoch: Epoch) -> list[tuple[float, float]]:
    """The first stands for the epochs before it whose files are not kept."""
    marks = [(mark.seconds, mark.waited) for mark in epoch.marks]
    return [(0.0, 0.0), *marks, (epoch.progress.seconds, epoch.progress.waited)]
