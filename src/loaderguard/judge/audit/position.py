"""Where a job stopped in its data. A report keeps this, for the run that resumes it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from .contents import LABEL_BYTES
from .job import Epoch, Job, Share
from .samples import Samples, repeats_in

_MOST_RANKS = 8
_ORDER = 32


@dataclass
class Position:
    """That of one rank in one loader."""

    dataset: str
    rank: int
    base_length: int | None
    field_names: list[str]
    """The fields by which samples are known. With none, they are known by their keys."""
    level: int
    samples: list[int]
    batches: list[int]
    """The samples of the last epoch that were trained on, and the number of each one's batch."""
    done: int
    is_complete: bool
    saves: list[int]
    """The batches of that epoch that were done at each checkpoint. 0 is one before it."""
    lookahead: int
    """The batches that the job takes in advance, before its first backward pass."""
    epoch_size: int | None
    """The samples of a whole epoch, if the last one was known to be whole."""
    is_first_epoch: bool
    orders: list[list[int]]
    """How each epoch began that was done by the last checkpoint."""


def positions_of(job: Job, *, is_resumed: bool) -> list[Position]:
    # Usually one rank saves for all.
    return [
        _position(share, max(loader.shares, key=_has_saved), is_resumed)
        for loader in job.loaders
        for share in loader.shares[:_MOST_RANKS]
        if share.training and share.training[-1].samples and _is_of_the_last_stage(share)
    ]


def _is_of_the_last_stage(share: Share) -> bool:
    last = share.training[-1]
    return last.start.loader in share.rank.stage_before(share.trains, last.progress.model)


def _has_saved(share: Share) -> bool:
    return any(epoch.progress.saves for epoch in share.epochs)


def _position(share: Share, saver: Share, is_resumed: bool) -> Position:
    last, first = share.training[-1], share.training[0].progress
    gap = max(1, *(epoch.progress.gap for epoch in share.training))
    ahead = first.first_update - 1 if 0 < first.first_update <= gap + 1 else 0

    def done_at(taken: int, epoch: Epoch) -> int:
        return (
            taken
            if epoch.is_complete and taken == epoch.progress.batches
            else taken - min(1, ahead)
        )

    saved = [(e.number, done_at(taken, e)) for e in saver.epochs for taken in e.progress.saves]
    done = done_at(last.progress.last_update or last.progress.batches, last)
    trained = last.samples.where(batch < done for batch in last.samples.batches)
    # With no checkpoint in sight, only the first of several epochs was surely done.
    limit = saved[-1] if saved else (min(1, last.number), 0)
    finished = [
        e for e in share.training if e.is_complete and (e.number, e.progress.batches) <= limit
    ]
    names = _identifying_fields(last)
    return Position(
        last.setup.dataset,
        share.rank.number,
        last.setup.base_length,
        names,
        trained.level,
        identities(trained, names),
        trained.batches,
        done,
        last.is_complete,
        [batches for number, batches in saved if number == last.number] or [0][: len(saved)],
        ahead,
        _epoch_size(share.training[is_resumed:]),
        last.number == 0 and not is_resumed,
        [order_of(epoch, names) for epoch in finished],
    )


def _epoch_size(epochs: Sequence[Epoch]) -> int | None:
    for epoch in epochs:
        setup = epoch.setup
        if epoch.is_complete:
            return epoch.sample_count
        if setup.batches and setup.batch_size and setup.length:
            share = math.ceil(setup.length / math.prod(setup.sampling.shares))
            return min(setup.batches * setup.batch_size, share)
    return None


def _identifying_fields(epoch: Epoch) -> list[str]:
    """Contents survive a dataset that is cut at the place of the resume, and indices do not."""
    samples = epoch.samples
    if not epoch.draws:
        equal_rows = repeats_in(samples.identities()) - repeats_in(samples.keys)
        return list(samples.fields) if equal_rows <= len(samples) // 50 else []
    ids = (name for name in samples.fields if epoch.sizes.get(name, 0) <= LABEL_BYTES)
    distinct = [name for name in ids if not repeats_in(samples.fields[name])]
    return distinct[:1] if epoch.setup.is_stream else []


def identities(samples: Samples, names: Sequence[str]) -> list[int]:
    if not names or not set(names) <= samples.fields.keys():
        return samples.keys
    rows = samples.identities(names)
    return [sum(n * digest for n, digest in enumerate(row, 1)) for row in rows]


def order_of(epoch: Epoch, names: Sequence[str]) -> list[int]:
    return identities(epoch.head, names if epoch.setup.is_stream else ())[:_ORDER]
