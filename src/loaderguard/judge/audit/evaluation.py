"""Between loaders: is the model scored on each sample once, and alike each time?"""

import math
from collections.abc import Iterator

from ...core.wording import counted
from ...findings import Rule
from .coverage import is_whole
from .job import Epoch, Loader, Role, Round
from .leaks import leak_into, trained_on
from .outcomes import Note, Outcome, about, bug_if, fault
from .samples import agreement

_LEAST_CHANGED = 4


def evaluation(loader: Loader) -> Iterator[Outcome]:
    job = loader.job
    has_trained = any(epoch.start.updates for rank in job.ranks for epoch in rank.epochs)
    # Before training, a loader that is read without gradients may be giving statistics or features.
    rounds = [
        round_
        for round_ in loader.rounds(Role.EVALUATION)
        if (
            round_[0][1].start.updates
            or (job.is_over and not has_trained and job.trains is Role.UNKNOWN)
        )
        and all(epoch.progress.is_closed or epoch.is_complete for _, epoch in round_)
        and (len(round_) == job.world_size or (job.is_over and not job.has_failed))
    ]
    if not rounds or loader.is_trained_on:
        return
    leak = leak_into(rounds[-1], loader)
    if leak is not None:
        yield trained_on(rounds[-1][0][1], leak)
    if leak is None or not leak.is_all:
        yield from _counted_once(rounds[-1], loader)
        yield from _repeatable([round_[0][1] for round_ in rounds], loader)


def _counted_once(round_: Round, loader: Loader) -> Iterator[Outcome]:
    epochs = [epoch for _, epoch in round_]
    setup, sampling = epochs[0].setup, epochs[0].setup.sampling
    shares, name, process = math.prod(sampling.shares), setup.dataset, round_[0][0].process
    if (
        not all(epoch.is_complete and epoch.reads for epoch in epochs)
        or setup.is_stream
        or not setup.length
    ):
        return
    wanted = sampling.covers or setup.length
    if shares > 1 and (loader.job.missing_ranks or shares < len(epochs)):
        return
    total = sum(epoch.sample_count for epoch in (epochs if shares > 1 else epochs[:1]))
    expected = f"each of {counted(wanted, 'sample')} once"
    if sampling.replaces:
        distinct = about(len({*epochs[0].samples.keys}), epochs[0].samples.level)
        title = f"the evaluation of {name} draws its samples with replacement"
        fix = "Give the evaluation's loader no sampler, so that it reads each sample once."
        received = f"{total:,}, of which {distinct} are distinct"
        yield fault(Rule.PARTIAL_EVALUATION, epochs[0], title, expected, received, fix)
    elif total > wanted and shares > 1 and not (sampling.pads_batches and process.trims_padding):
        finding = fault(
            Rule.PADDED_EVALUATION,
            epochs[0],
            f"the evaluation of {name} is padded, so the model scores some samples twice",
            expected,
            f"{total:,} on {len(epochs)} ranks, as {sampling.name} pads the shares to one length",
            "Gather the results with accelerator.gather_for_metrics, which takes the padding out."
            if sampling.pads_batches
            else "Give each rank sampler=range(rank, len(dataset), world_size), and add up counts "
            "over the ranks only at the end. Or drop the repeats after you gather.",
        )
        is_gathered = process.gathers and (loader.job.is_over or epochs[0].number > 0)
        yield bug_if(is_gathered if sampling.pads_batches else sampling.replaces is False, finding)
    elif (
        total < wanted
        and sampling.covers
        and not _is_completed_elsewhere(round_, loader, wanted - total)
    ):
        if is_whole(round_, loader) or shares == 1:
            cause = (
                "drop_last drops the remainder"
                if setup.drop_last
                else f"it is cut into {shares} shares"
            )
            fix = "Set drop_last=False for evaluation, and take each rank's share only once."
        else:
            cause = f"only {counted(len(epochs), 'rank')} of {shares} evaluates its share"
            fix = (
                "Evaluate on every rank, or give the one rank a loader with no distributed sampler."
            )
        title = f"the evaluation of {name} leaves samples out, as {cause}"
        finding = fault(Rule.PARTIAL_EVALUATION, epochs[0], title, expected, f"{total:,}", fix)
        if loader.job.is_over or shares == 1:
            yield bug_if(shares <= loader.job.world_size, finding)


def _is_completed_elsewhere(round_: Round, loader: Loader, lost: int) -> bool:
    """A second loader may score the remainder."""
    rank, own = round_[0]
    return any(
        other is not own
        and other.start.updates == own.start.updates
        and other.start.dataset_number == own.start.dataset_number
        and other.sample_count == lost
        for other in rank.epochs
    )


def _repeatable(epochs: list[Epoch], loader: Loader) -> Iterator[Outcome]:
    last, setup = epochs[-1], epochs[-1].setup
    earlier = epochs[-2] if len(epochs) > 1 else last
    if setup.is_stream or earlier.start.dataset_number != last.start.dataset_number:
        return
    common, agreeing = agreement(earlier.samples, last.samples)
    changed = round(common * (1 - min(agreeing.values(), default=1)))
    trained = (e for e in loader.shares[0].rank.epochs if e.role is Role.TRAINING)
    shares_a_dataset = any(e.start.dataset_number == last.start.dataset_number for e in trained)
    # A collate function may draw, as for masks, and leave the samples as they are.
    is_the_only_one = (
        earlier is last and loader.job.is_over and not any(r.sees_samples for r in last.readers)
    )
    if last.draws and (
        changed >= _LEAST_CHANGED or (is_the_only_one and not any(r.reseeds for r in last.readers))
    ):
        difference = (
            f", and {changed:,} of {common:,} samples differ from one to the next"
            if changed
            else ""
        )
        finding = fault(
            Rule.RANDOM_EVALUATION,
            last,
            f"the evaluation of {setup.dataset} is not repeatable, as its samples are augmented "
            "at random",
            "the same samples in each evaluation",
            f"reading them draws from {last.draws[0]}{difference}",
            "Give the evaluation a dataset of its own, with no random transform. The parts that "
            "random_split returns share one dataset, and so one transform.",
        )
        # Several passes with one model are test-time augmentation. A shuffled one labels data.
        is_repeated = len({epoch.start.updates for epoch in epochs}) < len(epochs)
        is_an_accident = shares_a_dataset or (changed and not setup.sampling.is_random)
        yield bug_if(is_an_accident and not is_repeated, finding)
    elif not last.is_complete and setup.sampling.is_random and common < len(last.samples) / 2:
        yield Note(
            fault(
                Rule.RANDOM_EVALUATION,
                last,
                f"each evaluation of {setup.dataset} scores another random part of it",
                "the same samples in each evaluation",
                f"{common:,} of {len(last.samples):,} in common from one to the next",
                "Do not shuffle an evaluation that is cut short.",
            )
        )
