"""Do the ranks take the same number of steps, and do their shares add up to the dataset?"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...core.details import Clue
from ...findings import Finding, Rule
from ..doubt import Doubt
from .play import Epoch, Play, counted, identities, repeats_in
from .reference import Reference

_EVEN_OUT = (
    "Give every rank the same number of batches: use a distributed sampler, which pads the shares, "
    "or cut every share to the shortest."
)
_SPLIT = (
    "Give each rank its own share of one order: a distributed sampler for a map-style dataset, "
    "or, for a stream, every world_size-th record or file before the split by worker."
)


def check_steps(ranks: Sequence[Play]) -> Iterator[Finding | Doubt]:
    counts = [_batches(each) for each in ranks]
    known = [each for each in counts if each is not None]
    # A rank that was cut short after more batches than another has in all is longer too.
    most = max(*known, *(len(each.epochs[0].batches) for each in ranks), 0)
    if known and min(known) < most:
        shown = (
            f"{len(each.epochs[0].batches)} or more" if count is None else str(count)
            for each, count in zip(ranks, counts, strict=True)
        )
        finding = Rule.RANKS.broken(
            0,
            "the ranks get different numbers of batches, so a collective on each would hang",
            "equal counts",
            ", ".join(f"rank {rank}: {count}" for rank, count in enumerate(shown)),
            stacks=ranks[0].definition(of_function=True),
            clues=[Clue.UNEQUAL_STEPS],
        )
        yield replace(finding, advice=_EVEN_OUT)
    elif len(known) < len(counts):
        yield Doubt("the ranks' epochs have no length and were cut short, so they were not counted")


def _batches(rank: Play) -> int | None:
    epoch = rank.epochs[0]
    return len(epoch.batches) if epoch.has_ended else rank.described.length


def check_shares(whole: Reference, ranks: Sequence[Play]) -> Iterator[Finding | Doubt]:
    """To make the shares equal, a loader may repeat or leave out less than one batch a reader."""
    shares = [each.epochs[0] for each in ranks]
    readers = sum(max(1, len(each.shares)) for each in shares)
    slack = min(readers * shares[0].batch_size, max(readers, len(whole.first.samples) // 2))
    wanted = counted(whole.first.samples, whole.fixed)
    got = counted([each for share in shares for each in share.samples], whole.fixed)
    are_whole = all(each.is_whole for each in shares)
    is_split = "world_size" in whole.play.described.defaults
    if is_split and whole.is_always_the_same(whole.first) and got.keys() <= wanted.keys():
        repeated, lost = (got - wanted).total(), (wanted - got).total() * are_whole
    else:
        repeated, lost = _overlap(whole, ranks, shares), 0
        are_whole = are_whole and whole.first.is_whole and abs(got.total() - wanted.total()) < slack
    if max(repeated, lost) >= slack:
        finding = Rule.RANKS.broken(
            0,
            f"samples are {'repeated' if repeated >= lost else 'lost'} over {len(ranks)} ranks, "
            "as the data is not split properly by rank",
            "each sample on one rank",
            f"{got.total()} samples: {repeated} repeated, {lost} lost",
            stacks=ranks[0].definition(of_function=True),
            clues=[Clue.WRONG_SHARES],
        )
        yield replace(finding, advice=_SPLIT)
    elif not are_whole:
        yield Doubt("the ranks' shares could not be matched with a whole epoch, so a loss may hide")


def _overlap(whole: Reference, ranks: Sequence[Play], shares: Sequence[Epoch]) -> int:
    """The samples on several ranks, if they are far more than one rank repeats by itself."""
    lengths = {each.dataset and each.dataset.length for each in (whole.play, *ranks)}
    if len(lengths) == 1 and any(whole.by_index.values()):
        # An index means the same on every rank only if the sample is the same too.
        names = sorted({name for each in whole.by_index.values() for name in each})
        usual, *seen = (
            [(each.key, *map(each.fields.get, names)) for each in epoch.indexed_reads]
            for epoch in (whole.first, *shares)
        )
        least = 0.0
    else:
        names = whole.fixed if whole.tells_apart(whole.fixed) else whole.names
        usual, *seen = (identities(each.samples, names) for each in (whole.first, *shares))
        least = min(map(len, seen)) / 4
    overlap = repeats_in([each for share in seen for each in set(share)])
    return overlap if overlap >= max(least, 10 * max(map(repeats_in, (usual, *seen)))) else 0
