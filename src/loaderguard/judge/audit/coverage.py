"""Do the workers, between them, give each sample as often as no workers do?"""

from collections.abc import Iterator
from dataclasses import replace

from ...core.details import Clue
from ...findings import Finding, Rule
from ..checkers.randomness import LEAST_SHUFFLED
from ..doubt import Doubt
from .play import Epoch, Play, counted, identities, repeats_in
from .reference import Reference

_LEAST_REPEATS = 8
_SPLIT = (
    "Each worker runs all of __iter__, so give each its own share: with info = get_worker_info(), "
    "keep every info.num_workers-th record or file, starting at info.id. The shares must not "
    "overlap, must include the remainder, and must be taken from the same order in every worker."
)


def check_coverage(reference: Reference, trial: Play) -> Iterator[Finding | Doubt]:
    for number, (wanted, got) in enumerate(zip(reference.play.epochs, trial.epochs, strict=True)):
        when = f"{trial.label}{' in the second epoch' * number}"
        if found := _by_count(reference, wanted, got, trial) or _by_rate(reference, wanted, got):
            rule, what, expected, received = found
            message = f"samples are {what} {when}"
            expected += f", as {reference.play.label}"
            is_stream = not got.indexed_reads
            if is_stream and got.reads:
                message += ", as the stream is not split properly by worker"
            finding = rule.broken(0, message, expected, received, stacks=trial.definition())
            yield replace(finding, advice=_SPLIT if is_stream else None)
            return
        if not (wanted.is_whole and got.is_whole):
            yield Doubt(
                f"only the first {len(got.batches)} batches of an epoch were read, so a lost "
                "sample or a rare repeat would not show"
            )
            return
        if len(wanted.samples) != len(got.samples):
            yield Doubt(
                f"an epoch has {len(wanted.samples)} samples {reference.play.label} and "
                f"{len(got.samples)} {when}, but they cannot be matched one by one"
            )
            return


_Found = tuple[Rule, str, str, str]


def _by_count(reference: Reference, wanted: Epoch, got: Epoch, trial: Play) -> _Found | None:
    """Samples that are truly equal are counted, so they are no repeats."""
    expected, received = (counted(each.samples, reference.fixed) for each in (wanted, got))
    # Workers that pack or batch their own shares make samples that no workers do not.
    if not reference.is_always_the_same(wanted) or received.keys() - expected.keys():
        return None
    workers = trial.workers or 1
    repeated = (received - expected).total()
    lost = (expected - received).total() if got.is_whole else 0
    if repeated < workers and not len(got.samples) % workers and not lost:
        repeated = 0  # The shares are padded to one length.
    are_all_full = all(len(each.samples) == got.batch_size for each in got.batches)
    if not got.reads and are_all_full and lost <= workers * (got.batch_size - 1):
        lost = 0  # Each worker may have dropped its own short batch.
    if not repeated and not lost:
        return None
    counts = {"repeated": repeated, "lost": lost}
    return (
        Rule.REPEATED if repeated else Rule.SHORT_EPOCH,
        " and ".join(name for name, count in counts.items() if count),
        f"{len(wanted.samples)} samples",
        f"{len(got.samples)} samples: {repeated} repeated, {lost} lost",
    )


def _by_rate(reference: Reference, wanted: Epoch, got: Epoch) -> _Found | None:
    """A part of an epoch can show only far more repeats than the same part has with no workers."""
    names = reference.fixed if reference.tells_apart(reference.fixed) else reference.names
    shares = got.shares
    most = len(wanted.samples) // max(1, len(shares))
    seen = identities([each for share in shares for each in share[:most]], names)
    repeats, usual = repeats_in(seen), repeats_in(identities(wanted.samples[: len(seen)], names))
    if repeats >= max(_LEAST_REPEATS, len(seen) / 4, 10 * usual):
        received = f"{repeats} of the first {len(seen)} samples are repeats"
        return Rule.REPEATED, "repeated", f"{usual} repeats", received
    # A stream that starts over without end repeats itself anyway.
    own, *starts = (tuple(identities(e[:LEAST_SHUFFLED], names)) for e in (wanted.samples, *shares))
    if not repeats_in(own) and repeats_in([e for e in starts if len(set(e)) == LEAST_SHUFFLED]):
        received = f"two workers begin with the same {LEAST_SHUFFLED} samples"
        return Rule.REPEATED, "repeated", "each sample once in its turn", received
    return None


def check_second_epoch(play: Play) -> Iterator[Finding]:
    first, second = play.epochs
    if first.batches and first.has_ended and second.has_ended and not second.batches:
        finding = Rule.SHORT_EPOCH.broken(
            0,
            f"the second epoch is empty {play.label}",
            f"{len(first.batches)} batches, as in the first",
            "none",
            stacks=play.definition(),
            clues=[Clue.EMPTY_SECOND_EPOCH],
        )
        yield replace(
            finding, advice="Open the file, or make the generator, in __iter__ and not in __init__."
        )
