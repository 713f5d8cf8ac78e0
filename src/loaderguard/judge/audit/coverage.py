"""Each epoch: are samples lost or repeated, against what the sampler and the dataset promise?"""

import itertools
import math
from collections.abc import Iterator

from ...core.details import Clue
from ...core.wording import counted
from ...findings import Finding, Rule
from .job import Epoch, Loader, Role, Round, Share
from .outcomes import Outcome, about, bug_if, fault
from .overlap import overlap_by_content
from .samples import Samples, repeats_in

SPLIT_BY_WORKER = (
    "Each worker runs all of __iter__, so give each its own share: with info = get_worker_info(), "
    "keep every info.num_workers-th record or file, starting at info.id. The shares must not "
    "overlap, must include the remainder, and must be taken from the same order in every worker."
)
_A_FEW = 0.05
_PIECE = 8
_SHORTER = 0.9
_REPLACEMENT_REPEATS = 0.25
"""Drawing as many samples as there are, with replacement, repeats at least 37% of them."""


def short_epochs(share: Share) -> Iterator[Outcome]:
    finished = [e for e in share.epochs if e.progress.is_finished and e.is_complete]
    for epoch in finished[1:]:
        first = finished[0]
        if epoch.progress.batches >= first.progress.batches or _promise(first) != _promise(epoch):
            continue
        was, now = first.sample_count, epoch.sample_count
        slack = max(1, epoch.setup.workers) * (epoch.setup.batch_size or 1)
        if not epoch.progress.batches:
            yield _empty(first, epoch)
            return
        if now < min(_SHORTER * was, was - slack):
            yield _shorter(finished, epoch)
            return


def _promise(epoch: Epoch) -> tuple[int | None, ...]:
    setup = epoch.setup
    return setup.split, setup.length, setup.batches, setup.batch_size


def _empty(first: Epoch, epoch: Epoch) -> Finding:
    return fault(
        Rule.SHORT_EPOCH,
        epoch,
        f"epoch {epoch.number} of {epoch.setup.dataset} is empty",
        f"{counted(first.progress.batches, 'batch')}, as in epoch {first.number}",
        "none",
        "A generator or an open file can be read only once. Make it in __iter__, and not in "
        "__init__. Likewise, give the loader a sampler that can be iterated again.",
        at=epoch.setup.reads_at if epoch.setup.is_stream else None,
        clues=[Clue.EMPTY_SECOND_EPOCH],
    )


def _shorter(finished: list[Epoch], epoch: Epoch) -> Outcome:
    first, setup = finished[0], epoch.setup
    finding = fault(
        Rule.SHORT_EPOCH,
        epoch,
        f"epoch {epoch.number} of {setup.dataset} is shorter than the first",
        f"{counted(first.sample_count, 'sample')}, as in epoch {first.number}",
        counted(epoch.sample_count, "sample"),
        "Start from all of the data in each __iter__ of the dataset and its sampler: copy a list "
        "before you pop from it, and set a position back to 0.",
        at=setup.reads_at if setup.is_stream else None,
    )
    # With no length to go by, a curriculum shortens an epoch through a setting, or chance does.
    counts = [other.progress.batches for other in finished]
    keeps_shrinking = len(counts) > (4 if epoch.draws else 2) and all(
        b < a for a, b in itertools.pairwise(counts)
    )
    has_no_cause = first.start.settings == epoch.start.settings and not epoch.draws
    stays_short = has_no_cause and max(counts[1:]) < 0.75 * counts[0]
    is_one_dataset = first.start.dataset_number == epoch.start.dataset_number
    is_promised = setup.batches or setup.length
    return bug_if(is_one_dataset and (is_promised or keeps_shrinking or stays_short), finding)


def workers_overlap(share: Share) -> Iterator[Outcome]:
    for epoch in share.used:
        if not epoch.setup.is_stream or epoch.setup.workers < 2:
            continue
        views = [epoch.head] if epoch.samples is epoch.head else [epoch.samples, epoch.head]
        found = max(
            (
                overlap_by_content(view.by_reader(), is_augmented=bool(epoch.draws))
                for view in views
            ),
            key=lambda overlap: overlap.share,
        )
        if found.repeats >= epoch.setup.workers:  # Fewer may be the padding of the shares.
            finding = fault(
                Rule.REPEATED,
                epoch,
                f"the {epoch.setup.workers} workers give the same samples, as the stream "
                f"{epoch.setup.dataset} is not split properly by worker",
                "each sample from one worker",
                f"{about(found.repeats, found.level)} of {about(found.total, found.level)} samples "
                f"in epoch {epoch.number} are repeats of another worker's",
                SPLIT_BY_WORKER,
                at=epoch.setup.reads_at,
            )
            # Workers that draw their shards at random, and never end, meet each other's by chance.
            is_resampled = not epoch.ends and (epoch.draws or epoch.is_shuffled)
            is_many = found.share >= _A_FEW and found.repeats >= 8 and not is_resampled
            is_all = found.share >= 0.8 * (1 - 1 / epoch.setup.workers)
            yield bug_if(is_many or (found.is_in_step and (is_all or not is_resampled)), finding)
            return


def lost_samples(loader: Loader) -> Iterator[Outcome]:
    """The first epoch of a resumed job is short by design, so the fullest one is judged."""
    rounds = [
        [epoch for _, epoch in round_]
        for role in (Role.TRAINING, Role.EVALUATION, Role.UNKNOWN)
        for round_ in loader.rounds(role)
        if is_whole(round_, loader) and all(epoch.progress.batches for _, epoch in round_)
    ]
    rounds.sort(key=lambda epochs: -sum(epoch.sample_count for epoch in epochs))
    if not rounds or (not loader.job.is_over and len(rounds) < 2):
        return
    if not loader.setup.has_readers:
        return
    if loader.setup.is_stream:
        yield from _stream_against_its_length(rounds)
    elif loader.setup.sampling.replaces is None and loader.setup.length:
        yield from _own_sampler(rounds)
    elif len(rounds) > 1 and loader.is_trained_on:
        yield from _skipped_batches(rounds[0])


def _skipped_batches(epochs: list[Epoch]) -> Iterator[Outcome]:
    """A library's sampler that skips to the place of a resume is meant for one epoch only."""
    setup = epochs[0].setup
    shares, wanted = math.prod(setup.sampling.shares), setup.sampling.covers
    if (
        setup.sampling.replaces
        or not wanted
        or not setup.batch_size
        or shares not in (1, len(epochs))
    ):
        return
    total = sum(epoch.sample_count for epoch in epochs[:shares])
    if wanted - total >= shares * setup.batch_size:
        yield fault(
            Rule.SHORT_EPOCH,
            epochs[0],
            f"every epoch of {setup.dataset} leaves whole batches out",
            counted(wanted, "sample"),
            f"{total:,} at most",
            "If batches are skipped for a resume, use the skipping loader for that one epoch, and "
            "the original for the later ones.",
        )


def is_whole(round_: Round, loader: Loader) -> bool:
    """Whether every rank has read this epoch to its end."""
    return len(round_) == loader.job.world_size and all(epoch.is_complete for _, epoch in round_)


def _stream_against_its_length(rounds: list[list[Epoch]]) -> Iterator[Outcome]:
    """Its length may be that of one rank's share, or of all."""
    epochs = rounds[0]
    setup = epochs[0].setup
    if not setup.length or setup.batch_size is None or not epochs[0].reads:
        return
    total = sum(epoch.sample_count for epoch in epochs)
    readers = len(epochs) * max(1, setup.workers)
    lost = setup.length - total
    if lost <= (readers * (setup.batch_size - 1) if setup.drop_last else 0) + len(epochs) - 1:
        return
    parts = setup.length / max(1, total)
    is_cut_twice = any(n > 1 and abs(parts - n) < 0.05 * n for n in (setup.workers, len(epochs)))
    fix = "Check where __iter__ stops or skips. If it filters on purpose, correct __len__."
    if is_cut_twice:
        fix = (
            "The stream seems to be split twice (inferred). Split it once by rank, and once by "
            "worker."
        )
    finding = fault(
        Rule.SHORT_EPOCH,
        epochs[0],
        f"the stream {setup.dataset} gives fewer samples than its length",
        counted(setup.length, "sample"),
        f"{total:,}, from {counted(readers, 'reader')}",
        fix,
        at=setup.reads_at,
    )
    yield bug_if(is_cut_twice or lost >= setup.length / 4 or _loses_whole_pieces(rounds), finding)


def _loses_whole_pieces(rounds: list[list[Epoch]]) -> bool:
    """The counts that a filter leaves have no common factor. A split may drop files in turn."""
    counts = [end.samples for epoch in rounds[0] for end in epoch.ends]
    if len(counts) < 2 or math.gcd(rounds[0][0].setup.length or 0, *counts) < _PIECE:
        return False
    seen = [Samples.joined([epoch.samples for epoch in epochs]) for epochs in rounds[:2]]
    return len(rounds[0]) == 1 or (len(seen) == 2 and {*seen[0].keys} == {*seen[1].keys})


def _own_sampler(rounds: list[list[Epoch]]) -> Iterator[Outcome]:
    epochs = rounds[0]
    setup = epochs[0].setup
    if not setup.sampling.shares and len({tuple(e.head.keys[:32]) for e in epochs}) == 1:
        rounds = [same[:1] for same in rounds]  # Every rank reads the same, so one speaks for all.
        epochs = rounds[0]
    seen = [Samples.joined([epoch.samples for epoch in same]) for same in rounds[:3]]
    length, total = setup.length or 0, sum(epoch.sample_count for epoch in epochs)
    repeats = repeats_in(seen[0].keys)
    distinct = total - seen[0].estimate(repeats)
    if distinct >= length or not seen[0] or len({e.start.contents for e in epochs}) > 1:
        return
    is_always_the_same = len(seen) > 1 and all({*s.keys} == {*seen[0].keys} for s in seen[1:])
    if setup.sampling.is_random and len(seen) > 1 and seen[0].keys == seen[1].keys:
        is_always_the_same = False  # A shuffle that repeats is the cause, and has its own law.
    has_every_batch = all(e.progress.batches >= (e.setup.batches or 0) for e in epochs)
    is_a_failed_permutation = (
        abs(total - length) < len(epochs)
        and repeats >= len(epochs)
        and (repeats < _REPLACEMENT_REPEATS * len(seen[0]) or is_always_the_same)
    )
    lost = length - distinct
    is_certain = (
        is_a_failed_permutation and setup.sampling.name not in ("list", "ndarray", "Tensor")
    ) or (not has_every_batch and (lost >= 0.4 * length or is_always_the_same))
    if is_certain or not has_every_batch or (is_always_the_same and setup.sampling.is_random):
        promise = f", in the {setup.batches} batches of len(loader)" if not has_every_batch else ""
        every = ", the same in each epoch" if is_always_the_same else ""
        finding = fault(
            Rule.SHORT_EPOCH,
            epochs[0],
            f"the sampler {setup.sampling.name} leaves samples of {setup.dataset} out",
            f"each of {counted(length, 'sample')} once{promise}",
            f"{total:,} in {counted(epochs[0].progress.batches, 'batch')}: {lost:,} lost{every}, "
            f"and {about(repeats, seen[0].level)} repeated",
            "Have the sampler yield each index once, with the remainder of each bucket or chunk.",
        )
        yield bug_if(is_certain, finding)
