"""Between ranks: do their shares add up to the data, and do they take the same number of steps?"""

import math
from collections import defaultdict
from collections.abc import Iterator

from ...core.details import Clue
from ...core.wording import counted
from ...findings import Rule
from .coverage import is_whole
from .job import Epoch, Loader, Role, Round, some_of
from .outcomes import Outcome, about, bug_if, fault
from .overlap import Overlap, evenly, is_the_same_data, overlap_by_content, overlap_of
from .samples import Samples, agreement

_ROUNDS = 3
_USE_A_SAMPLER = (
    "Give each rank its own share of one order: sampler=DistributedSampler(dataset), with "
    "sampler.set_epoch(epoch) before each epoch."
)
_SPLIT_THE_STREAM = (
    "Give each rank every world_size-th record or file, from an order that is the same on all "
    "ranks, before the split by worker."
)
_ONE_SPLIT = (
    "Split the data alike on every rank, as with random_split(..., generator=torch.Generator()"
    ".manual_seed(0)), and add the rank to the seed only afterwards."
)
_ONE_SEED = "Give the sampler the same seed on every rank, and each rank its own `rank` argument."
_CUT_ONCE = "Take each rank's share in one place: in the dataset, in the sampler or in the trainer."


def shares_of_ranks(loader: Loader) -> Iterator[Outcome]:
    for round_ in some_of(loader.rounds(loader.job.trains), _ROUNDS):
        groups: dict[int | None, Round] = defaultdict(list)
        for rank, epoch in round_:
            groups[rank.process.group].append((rank, epoch))
        for group, members in groups.items():
            is_replicated = group is not None and loader.job.trains is Role.TRAINING
            if len(members) > 1 and (found := _overlap(members, is_replicated=is_replicated)):
                yield found
                return
        if is_whole(round_, loader) and (found := _gap(round_, loader)) is not None:
            yield found
            return


def _overlap(round_: Round, *, is_replicated: bool) -> Outcome | None:
    epochs = [epoch for _, epoch in round_]
    setup, shares = epochs[0].setup, math.prod(epochs[0].setup.sampling.shares)
    found = _shared_samples(epochs)
    if found.repeats << found.level < _padding(epochs, found) or (
        found.share < 0.02 and found.level
    ):
        return None
    # Ranks that split a model or a sequence share a batch, and their sampler counts them as one.
    is_one_replica = bool(setup.sampling.shares) and shares < len(epochs)
    if is_one_replica if found.is_in_step else setup.sampling.replaces:
        return None
    if setup.sampling.replaces is None and shares > 1 and _is_repeated_augmentation(epochs):
        return None
    is_in_part = found.share < 0.9 * (1 - 1 / len(epochs)) and not found.is_in_step
    cause = "their shares overlap" if is_in_part else "the data is not split by rank"
    fix = _SPLIT_THE_STREAM if setup.is_stream else _USE_A_SAMPLER
    if shares > 1 and len({epoch.setup.split for epoch in epochs}) > 1:
        cause, fix = "each rank has made another split of it", _ONE_SPLIT
    elif shares > 1:
        cause, fix = "their samplers do not agree on the shares", _ONE_SEED
    finding = fault(
        Rule.RANKS,
        epochs[0],
        f"the ranks train on the same {'batches' if found.is_in_step else 'samples'} of "
        f"{setup.dataset}, as {cause}",
        "each sample on one rank",
        f"{about(found.repeats, found.level)} of {about(found.total, found.level)} samples on "
        f"{len(epochs)} ranks in epoch {epochs[0].number} are repeats of another rank's",
        fix,
        clues=[Clue.WRONG_SHARES],
    )
    return bug_if(is_replicated or shares >= len(epochs) or (is_in_part and shares == 1), finding)


def _padding(epochs: list[Epoch], found: Overlap) -> int:
    """Fewer repeats than this may only make the shares equal."""
    setup = epochs[0].setup
    readers = len(epochs) * max(1, setup.workers if setup.is_stream else 1)
    batches = readers * max(epoch.largest_batch for epoch in epochs)
    if setup.sampling.pads_batches:
        return batches
    if setup.sampling.replaces is not None:
        return readers
    return min(batches, max(len(epochs), (found.total << found.level) // 4))


def _shared_samples(epochs: list[Epoch]) -> Overlap:
    views = [[epoch.samples for epoch in epochs]]
    if any(epoch.samples.level for epoch in epochs):
        views.append([epoch.head for epoch in epochs])
    is_augmented = any(epoch.draws for epoch in epochs)
    found = [overlap_by_content(parts, is_augmented=is_augmented) for parts in views]
    if all(is_the_same_data(epochs[0], other) for other in epochs[1:4]):
        # Rows may be equal, and indices cannot.
        by_index = [evenly(parts) for parts in views]
        found = [overlap_of([part.keys for part in parts], parts[0].level) for parts in by_index]
    elif any(overlap.share < 0.05 for overlap in found):
        found = [overlap for overlap in found if overlap.share >= 0.05] or [Overlap()]
    best = max(found, key=lambda overlap: overlap.share)
    return Overlap(best.repeats, best.total, best.level, any(o.is_in_step for o in found))


def _is_repeated_augmentation(epochs: list[Epoch]) -> bool:
    """The copies of a sample come in the same step, each with other random draws."""
    first, second = epochs[0].head, epochs[1].head
    common = [key for key in first.place_of if key in second.place_of]
    steps = (
        first.batches[first.place_of[key]] - second.batches[second.place_of[key]] for key in common
    )
    return bool(epochs[0].draws) and all(abs(apart) <= 1 for apart in steps)


def _gap(round_: Round, loader: Loader) -> Outcome | None:
    epochs = [epoch for _, epoch in round_]
    setup = epochs[0].setup
    shares = math.prod(setup.sampling.shares)
    if shares <= 1 or setup.sampling.replaces or not setup.length:
        return None
    total, length = sum(epoch.sample_count for epoch in epochs), setup.length
    is_certain = True
    if shares > len(epochs) and total < 0.9 * (setup.sampling.covers or length):
        cause = f"{counted(len(epochs), 'rank')} read the data, and it is cut into {shares} shares"
        is_certain = len(epochs) > 1
    elif len({(e.setup.split, e.setup.length) for e in epochs}) > 1 or _hold_other_data(loader):
        cause = "each rank has data of its own, of which its sampler takes only a share"
        length = sum(epoch.setup.length or 0 for epoch in epochs)
        # Ranks that are seeded apart may each have made up their own random data.
        are_seeded_alike = len({rank.process.seed for rank, _ in round_}) == 1
        is_certain = are_seeded_alike or len({(e.setup.split, e.setup.length) for e in epochs}) > 1
    elif setup.sampling.replaces is None and abs(total * shares - length) <= 0.05 * length:
        cause = f"the sampler {setup.sampling.name} gives each rank a share of its share"
    else:
        return None
    finding = fault(
        Rule.RANKS,
        epochs[0],
        f"the shares of {setup.dataset} {'are' if is_certain else 'may be'} cut twice: {cause}",
        f"{counted(length, 'sample')} over all ranks",
        f"{total:,} in epoch {epochs[0].number}",
        _CUT_ONCE,
        subject=f"{setup.dataset}, cut twice",
    )
    return bug_if(is_certain, finding)


def _hold_other_data(loader: Loader) -> bool:
    if len(loader.shares) < 2:
        return False
    one, other = (share.training[:_ROUNDS] for share in loader.shares[:2])
    if not (one and other):
        return False
    common, agreeing = agreement(
        *(Samples.joined([e.samples for e in own]) for own in (one, other))
    )
    if common >= 8 and agreeing and not one[0].draws and _is_steady(one):
        return min(agreeing.values()) < 0.1
    # A cache has not been filled yet when the first epoch begins.
    contents = {share.epochs[0].start.contents for share in loader.shares[:2]}
    return len(contents) > 1 and 1 not in agreeing.values()


def _is_steady(epochs: list[Epoch]) -> bool:
    return min(agreement(epochs[0].samples, epochs[-1].samples)[1].values(), default=1) == 1


def unequal_steps(loader: Loader) -> Iterator[Outcome]:
    """A job may let its ranks run out apart, so this is a bug only if it has failed or hangs."""
    job = loader.job
    if not (job.is_over or job.has_failed) or any(rank.process.joins for rank in job.ranks):
        return
    for round_ in loader.rounds(job.trains):
        counts = {rank.number: _batches_of(epoch) for rank, epoch in round_}
        ended = [
            counts[rank.number]
            for rank, epoch in round_
            if epoch.is_complete or epoch.setup.batches
        ]
        if not ended or min(ended) == max(counts.values()):
            continue
        short, long = (choose(counts, key=counts.__getitem__) for choose in (min, max))
        shown = [*counts] if len(counts) <= 4 else sorted([short, long])
        is_exact = {rank.number: e.is_complete or bool(e.setup.batches) for rank, e in round_}
        finding = fault(
            Rule.UNEQUAL_RANKS,
            round_[0][1],
            f"the ranks get different numbers of batches of {loader.setup.dataset}, so one waits "
            "in a collective that another has left",
            "the same number on every rank",
            ", ".join(f"rank {n}: {counts[n]}{'' if is_exact[n] else ' or more'}" for n in shown),
            "Give every rank the same number of batches: deal out a number of shards that the "
            "ranks divide, or cut every share to the shortest. Or train inside "
            "`with model.join():`.",
            clues=[Clue.UNEQUAL_STEPS],
        )
        # A loop that starts its loader again whenever it runs out keeps the ranks in step.
        has_run_out = any(
            share.training[-1:] and share.training[-1].is_complete for share in loader.shares
        )
        yield bug_if(job.has_failed and has_run_out, finding)
        return


def _batches_of(epoch: Epoch) -> int:
    return (
        epoch.progress.batches
        if epoch.is_complete
        else max(epoch.progress.batches, epoch.setup.batches or 0)
    )
