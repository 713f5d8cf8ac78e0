"""Did what should differ, from worker to worker and from epoch to epoch, differ?"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

from ... import steps
from ...findings import Finding, Rule
from ...subject.events import EpochSet, Read
from ..history import History
from .epochs import Delivered, epochs_in

LEAST_SHUFFLED = 20
"""So many samples come in the same order twice by a chance of 1 in 10**18."""


def check_draws(history: History) -> Iterator[Finding]:
    """A loader may repeat an epoch that was abandoned or resumed, or that has the same number."""
    scenario = history.scenario
    if not scenario.dataset.draws or scenario.has(steps.Load, steps.SetEpoch, steps.Fork):
        return
    epochs = epochs_in(history)
    pairs = itertools.pairwise(epochs)
    end = next((b.first_step for a, b in pairs if b.build or not a.finished), math.inf)
    seen: dict[tuple[str, float], Read] = {}
    for read in history.all(Read):
        for generator, number in read.draws.items():
            first = seen.setdefault((generator, number), read)
            if first is not read and read.step < end:
                is_next = any(first.step < each.first_step <= read.step for each in epochs[1:])
                where = "from one epoch to the next" if is_next else "within an epoch"
                ends = (each.last_step for each in epochs if each.last_step >= read.step)
                yield Rule.DRAWS.broken(
                    next(ends, read.step),
                    f"the random numbers of {generator} repeat {where}",
                    "a different number for each read",
                    f"{number:.6f} for samples {first.sample} and {read.sample}",
                    about=[generator],
                )
                return


def check_shuffle(history: History) -> Iterator[Finding]:
    if not history.scenario.options.shuffle:
        return
    for epoch in epochs_in(history):
        # Padding may repeat a sample, and chunks may be shuffled only as a whole.
        samples, scenario = list(dict.fromkeys(epoch.samples)), history.scenario
        least = LEAST_SHUFFLED * (1 if scenario.probe.is_indexed else scenario.dataset.piece_size)
        if len(samples) >= least and samples == sorted(samples):
            message = "shuffle was asked for, but the samples come in their own order"
            yield Rule.NOT_SHUFFLED.broken(
                epoch.last_step, message, "a random order", "index order"
            )
            return


def check_reshuffle(history: History) -> Iterator[Finding]:
    options, capabilities = history.scenario.options, history.capabilities
    if not options.shuffle or options.world_size > 1 or capabilities.rebuilt_each_epoch:
        return
    for old, new in itertools.pairwise(_passes_in(history)):
        # A loader that has set_epoch may keep its order until it is given a new number.
        is_new = new.number not in (None, old.number or 0) or not capabilities.sets_epoch
        if (
            is_new
            and old.finished
            and old.build == new.build
            and len(new.samples) >= LEAST_SHUFFLED
            and new.samples == old.samples
        ):
            message = "the shuffled epoch repeats the order of the last"
            yield Rule.RESHUFFLE.broken(new.last_step, message, "a new order", "the same order")
            return


def _passes_in(history: History) -> list[Delivered]:
    """The epochs, or the whole passes of an endless stream's first."""
    epochs, length = epochs_in(history), history.scenario.dataset.length
    if not history.capabilities.contract.endless:
        return epochs
    return [
        replace(each, batches=[each.samples[start : start + length]], finished=True)
        for each in epochs[:1]
        for start in range(0, len(each.samples) - length + 1, length)
    ]


def check_epoch_number(history: History) -> Iterator[Finding]:
    if not history.has(EpochSet):
        return
    reads = {(read.sample, read.epoch) for read in history.all(Read)}
    for epoch in epochs_in(history):
        stale = [each for each in epoch.samples if (each, epoch.number) not in reads]
        if epoch.number is not None and stale:
            yield Rule.EPOCH_NUMBER.broken(
                epoch.last_step,
                "set_epoch did not reach the copy of the dataset that was read",
                f"samples read in epoch {epoch.number}",
                f"sample {stale[0]}, read in an earlier one",
            )
            return
