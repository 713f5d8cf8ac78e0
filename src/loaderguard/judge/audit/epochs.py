"""Between epochs: does the order move on, and does all of the data get its turn?"""

from collections.abc import Iterator

from ...core.wording import counted
from ...findings import Rule
from .job import Epoch, Role, Share
from .outcomes import Outcome, bug_if, fault
from .overlap import is_the_same_data
from .samples import Samples, agreement

LEAST_SHUFFLED = 10
"""A shuffle of so many samples comes out the same once in millions of times."""
_LEAST_RESTARTS = 6
_UNREAD = 0.1
_ENDLESSLY = "def endless(loader):  while True: yield from loader"


def are_comparable(earlier: Epoch, later: Epoch) -> bool:
    """A job may read a part of its first epoch to find a learning rate, and then start over."""
    if earlier.is_complete:
        return True
    return later.progress.is_closed and earlier.progress.batches == later.progress.batches


def has_the_same_order(earlier: Samples, later: Samples) -> bool:
    count = min(len(earlier), len(later))
    return (
        earlier.keys[:count] == later.keys[:count] and len({*later.keys[:count]}) >= LEAST_SHUFFLED
    )


def repeated_order(share: Share) -> Iterator[Outcome]:
    for earlier, later in share.successive():
        setup = later.setup
        if not (
            later.is_shuffled and are_comparable(earlier, later) and _begin_alike(earlier, later)
        ):
            continue
        by_sampler = setup.sampling.is_random
        owner = setup.sampling.name if by_sampler else setup.dataset
        has_set_epoch = setup.sampling.has_set_epoch if by_sampler else setup.has_set_epoch
        title = (
            f"epoch {later.number} of {setup.dataset} has the shuffled order of epoch "
            f"{earlier.number}"
        )
        if has_set_epoch:
            title += f", as if {owner}.set_epoch were not called"
            fix = f"Call set_epoch(epoch) on the {owner} before each epoch begins, on every rank."
        else:
            fix = (
                "Seed once, before the first epoch, or add the epoch's number to the shuffle's "
                "seed."
            )
        finding = fault(
            Rule.RESHUFFLE,
            later,
            title,
            "a new order in each epoch",
            f"the same {min(len(earlier.head), len(later.head)):,} samples first, in the same "
            "order",
            fix,
        )
        # The workers of a stream may shuffle with one seed only to agree on their shares.
        yield bug_if(has_set_epoch or by_sampler, finding)
        return


def _begin_alike(earlier: Epoch, later: Epoch) -> bool:
    if has_the_same_order(earlier.head, later.head):
        return later.setup.is_stream or _indices_mean_the_same(earlier, later)
    if not later.setup.is_stream or not later.draws:
        return False
    # Under augmentation, a stream's order shows only in a field that is not random.
    count = min(len(earlier.head), len(later.head))
    return any(
        column[:count] == earlier.head.fields.get(name, [])[:count]
        and len({*column[:count]}) >= max(LEAST_SHUFFLED, 0.9 * count)
        for name, column in later.head.fields.items()
    )


def _indices_mean_the_same(earlier: Epoch, later: Epoch) -> bool:
    """A job may load another shard for each epoch."""
    is_one_dataset = earlier.start.dataset_number == later.start.dataset_number
    if is_one_dataset and earlier.start.contents == later.start.contents:
        return True
    return _has_a_steady_field(earlier, later) and (
        is_one_dataset or is_the_same_data(earlier, later)
    )


def _has_a_steady_field(earlier: Epoch, later: Epoch) -> bool:
    agreeing, head = agreement(earlier.head, later.head)[1], later.head
    return any(
        agreeing.get(name) == 1 and len({*head.fields[name]}) > 1 for name in head.telling_fields
    )


def restarts(share: Share) -> Iterator[Outcome]:
    last = share.epochs[-1]
    is_one_more = last.progress.updates and last.progress.batches == 1
    count, setup = last.start.before.trained_on_one + bool(is_one_more), last.setup
    if count < max(_LEAST_RESTARTS, last.number / 2) or setup.batches == 1:
        return
    recent = [epoch for epoch in share.training if epoch.progress.batches == 1]
    if len(recent) < 2 or (setup.batch_size or 0) >= (setup.length or float("inf")):
        return
    seen = Samples.joined([epoch.head for epoch in recent])
    is_stuck = len({tuple(epoch.head.keys) for epoch in recent}) == 1
    received = f"{counted(count, 'epoch')} of one batch each"
    received += f"; {len(recent)} of them had {len(seen):,} samples, {len({*seen.keys}):,} distinct"
    if setup.workers and not setup.is_persistent:
        received += f", and each started {counted(setup.workers, 'worker')}"
    if is_stuck or setup.workers or setup.sampling.replaces is False:
        finding = fault(
            Rule.RESTARTED,
            last,
            f"the loader of {setup.dataset} is started again for each step, so it "
            + ("gives the same batch each time" if is_stuck else "draws with replacement"),
            "one iterator for each epoch",
            received,
            "next(iter(loader)) makes a new iterator each time. Call iter(loader) once an epoch, "
            f"or take the batches from a generator:  {_ENDLESSLY}",
            at=last.start.driven_at,
        )
        # A second loader, or one whose data changes, is a replay buffer that is drawn from.
        is_the_only_one = (
            len({e.start.loader for e in share.rank.epochs if e.role is share.trains}) == 1
        )
        is_fixed = len({(epoch.start.contents, epoch.setup.length) for epoch in recent}) == 1
        yield bug_if(is_stuck or setup.workers or (is_the_only_one and is_fixed), finding)


def start_only(share: Share) -> Iterator[Outcome]:
    cut = [e for e in share.training if e.progress.is_closed and not e.is_complete]
    if len(cut) < 2 or any(epoch.is_complete for epoch in share.training):
        return
    earlier, later = cut[-2:]
    setup = later.setup
    if earlier.progress.has_failed or earlier.progress.model != later.progress.model:
        return
    if not (are_comparable(earlier, later) and _begin_alike(earlier, later)):
        return
    if not setup.is_stream and later.head.fields and not _has_a_steady_field(earlier, later):
        return  # Each read may give a random sample, whatever its index.
    read = later.progress.batches
    whole = setup.batches
    if setup.is_stream and setup.length and setup.batch_size:
        whole = setup.length // (setup.batch_size * later.start.world_size)
    has_more = any(batch.batch > read // max(1, setup.workers) for batch in later.reads)
    if whole is not None and whole - read <= max(1, _UNREAD * whole):
        return
    finding = fault(
        Rule.START_ONLY,
        later,
        f"only the start of {setup.dataset} is ever trained on",
        "other samples in each epoch, if the epochs are cut short",
        f"the same first {counted(read, 'batch')} in {len(cut)} epochs"
        + (f", of {whole:,}" if whole else ""),
        "Shuffle the data anew for each epoch, or keep one iterator and go on where the last epoch "
        f"stopped:  {_ENDLESSLY}",
        at=later.start.driven_at,
    )
    # A stream of unknown length may have been read to its very end.
    yield bug_if(whole is not None or has_more, finding)


def replayed_batches(share: Share) -> Iterator[Outcome]:
    for epoch in share.used:
        progress, setup = epoch.progress, epoch.setup
        if epoch.role is Role.TRAINING:
            is_replayed = progress.replayed >= max(4, progress.updates / 2)
        else:  # A list of batches is trained on once by right, and may be shuffled by the job.
            is_replayed = bool(epoch.draws) and progress.replayed >= 1.5 * progress.batches + 2
        if not is_replayed:
            continue
        parts = {
            "order": epoch.is_shuffled and epoch.role is Role.TRAINING,
            "augmentation": epoch.draws,
        }
        frozen = " and ".join(part for part, is_frozen in parts.items() if is_frozen)
        finding = fault(
            Rule.REPLAYED,
            epoch,
            f"batches of {setup.dataset} are replayed from memory"
            + (f", with the {frozen} of epoch {epoch.number}" if frozen else ""),
            "a new epoch from the loader",
            f"{counted(progress.replayed, 'update')} after its end with no batch from it, while "
            "the job still holds its batches (the replay is inferred)",
            "itertools.cycle(loader) and list(loader) keep the batches of one epoch, and serve "
            f"them again. Iterate the loader anew instead:  {_ENDLESSLY}",
            at=epoch.start.driven_at,
        )
        yield bug_if(frozen, finding)
        return
