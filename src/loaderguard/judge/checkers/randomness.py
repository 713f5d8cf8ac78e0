"""Did what should differ, from worker to worker and from epoch to epoch, differ?"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ... import steps
from ...core.predicates import (
    EPOCH,
    Equals,
    Measure,
    NoRepeats,
    OtherOrder,
    Reading,
    SameOrder,
    never,
)
from ...findings import Finding, Rule
from ...protocol.events import EpochSet, Read, Reseeded
from ...targets.built_in import internals
from ..history import History
from .epochs import DeliveredEpoch, compared, epochs_in

LEAST_SHUFFLED = 20
"""So many samples come in the same order twice by a chance of 1 in 10**18."""


def check_draws(history: History) -> Iterator[Finding]:
    """A loader may repeat an epoch that was abandoned or resumed, or that has the same number."""
    scenario = history.scenario
    if not scenario.dataset.draws or scenario.has(
        steps.Load, steps.SetEpoch, steps.Fork, steps.BuildSecond, steps.ResumeElsewhere
    ):
        return
    epochs = epochs_in(history)
    pairs = itertools.pairwise(epochs)
    end = next((b.first_step for a, b in pairs if b.build or not a.finished), math.inf)
    seen: dict[tuple[str, float], Read] = {}
    for read in history.all(Read):
        for generator, number in read.draws.items():
            first = seen.setdefault((generator, number), read)
            if first is not read and read.step < end:
                is_next = any(first.step < epoch.first_step <= read.step for epoch in epochs[1:])
                if first.sample == read.sample and not is_next:
                    continue  # It was read twice, and only one of the two is to be delivered.
                where = "from one epoch to the next" if is_next else "within an epoch"
                ends = (epoch.last_step for epoch in epochs if epoch.last_step >= read.step)
                step = next(ends, read.step)
                yield Rule.DRAWS.broken(
                    step,
                    f"the random numbers of {generator} repeat {where}",
                    "a different number for each read",
                    f"{number:.6f} for samples {first.sample} and {read.sample}",
                    subject=generator,
                    predicate=NoRepeats(_reads_up_to(step, history), holding=generator),
                )
                return


def _reads_up_to(last: int, history: History) -> tuple[int, ...]:
    done = enumerate(history.program[: last + 1])
    return tuple(number for number, step in done if isinstance(step, steps.Next | steps.Finish))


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
                epoch.last_step,
                message,
                "a random order",
                "index order",
                predicate=OtherOrder(epoch.steps),
            )
            return


def check_reshuffle(history: History) -> Iterator[Finding]:
    options, capabilities = history.scenario.options, history.capabilities
    if not options.shuffle or capabilities.rebuilt_each_epoch:
        return
    # Ranks agree on an order by the epoch's number, and a rank's few shards may come alike twice.
    if options.world_size > 1 and not (
        capabilities.sets_epoch and history.scenario.probe.is_indexed
    ):
        return
    for old, new in itertools.pairwise(_passes_in(history)):
        # A loader that has set_epoch may keep its order until it is given a new number.
        is_new = new.number not in (None, old.number or 0) or not capabilities.sets_epoch
        if is_new and old.build == new.build and _have_one_order(old, new, history):
            message = "the shuffled epoch repeats the order of the last"
            owed: Reading = OtherOrder(new.steps, earlier=old.steps)
            if capabilities.contract.endless:
                owed = never(Measure.REPEATED_PASSES, new.steps)
            yield compared(
                Rule.RESHUFFLE, old, new, message, "a new order", "the same order", predicate=owed
            )
            return


def _have_one_order(one: DeliveredEpoch, other: DeliveredEpoch, history: History) -> bool:
    """As far as both were read. Chunks may be shuffled only as a whole."""
    scenario, count = history.scenario, min(len(one.samples), len(other.samples))
    is_whole = one.finished and other.finished
    unit = 1 if scenario.probe.is_indexed or is_whole else scenario.dataset.piece_size
    return count >= LEAST_SHUFFLED * unit and one.samples[:count] == other.samples[:count]


def check_seeds(history: History) -> Iterator[Finding]:
    scenario, options = history.scenario, history.scenario.options
    if options.seed is None or not options.shuffle or options.world_size > 1:
        return
    if scenario.has(steps.Load, steps.ResumeElsewhere, steps.BuildSecond, steps.Fork, steps.Draw):
        return
    capabilities = history.capabilities
    has_a_seed = "seed" in capabilities.options_for(scenario) or capabilities.has_global_seed
    if scenario.has(steps.Save) and not has_a_seed:  # Such a scenario is run without one.
        return
    builds = [
        list(same_build)
        for _, same_build in itertools.groupby(epochs_in(history), lambda epoch: epoch.build)
    ]
    for old_epochs, new_epochs in itertools.pairwise(builds):
        seeds = [options.seed_of(epochs[0].build) for epochs in (old_epochs, new_epochs)]
        for old, new in zip(old_epochs, new_epochs, strict=False):
            if not (old.finished and new.finished and old.number == new.number):
                break
            if seeds[0] != seeds[1] and _have_one_order(old, new, history):
                yield _seed_ignored(seeds, old, new)
                return
            is_fixed = history.capabilities.has_a_fixed_order(scenario)
            if seeds[0] == seeds[1] and is_fixed and old.samples != new.samples:
                yield compared(
                    Rule.SEED,
                    old,
                    new,
                    f"seed {seeds[0]} gives two different orders",
                    predicate=SameOrder(new.steps, earlier=old.steps),
                )
                return


def check_seeds_of_ranks(history: History) -> Iterator[Finding]:
    """A rank's order follows the loader's seed, unless a sampler with its own seed sets it."""
    scenario, options = history.scenario, history.scenario.options
    has_a_seed = options.seed is not None and "seed" in history.capabilities.options_for(scenario)
    if options.world_size == 1 or not (options.shuffle and scenario.probe.is_indexed):
        return
    if not (has_a_seed and history.capabilities.is_told_its_rank):
        return
    firsts = {epoch.build: epoch for epoch in reversed(epochs_in(history))}
    for build, old in sorted(firsts.items()):
        new = firsts.get(build + options.world_size)
        if new is None or new.number != old.number:
            continue
        seeds = options.seed_of(old.build), options.seed_of(new.build)
        if seeds[0] != seeds[1] and _have_one_order(old, new, history):
            yield _seed_ignored(seeds, old, new)
            return


def _seed_ignored(seeds: Sequence[int], old: DeliveredEpoch, new: DeliveredEpoch) -> Finding:
    message = f"seeds {seeds[0]} and {seeds[1]} give the same order"
    owed = OtherOrder(new.steps, earlier=old.steps)
    return compared(Rule.SEED_IGNORED, old, new, message, "two orders", "one", predicate=owed)


def check_reseeding(history: History) -> Iterator[Finding]:
    """Where the harness has set the framework's seed, that generator is not judged."""
    is_set = history.capabilities.has_global_seed and history.scenario.options.seed is not None
    for event in history.all(Reseeded):
        if not (is_set and event.generator in internals().seeded_generators):
            yield Rule.RESEEDS.broken(
                event.step,
                f"the loader reseeds the program's global generator of {event.generator}",
                "a later number of the program's own seed",
                "one of another sequence, or an earlier one",
                subject=event.generator,
                predicate=never(
                    Measure.RESEEDINGS, [history.program.index(steps.Draw())], event.generator
                ),
            )
            return


def _passes_in(history: History) -> list[DeliveredEpoch]:
    """The epochs, or the whole passes of an endless stream's first."""
    epochs, length = epochs_in(history), history.scenario.dataset.length
    if not history.capabilities.contract.endless:
        return epochs
    return [
        replace(epoch, batches=[epoch.samples[start : start + length]], finished=True)
        for epoch in epochs[:1]
        for start in range(0, len(epoch.samples) - length + 1, length)
    ]


def check_epoch_number(history: History) -> Iterator[Finding]:
    if not history.has(EpochSet):
        return
    reads = {(read.sample, read.epoch) for read in history.all(Read)}
    for epoch in epochs_in(history):
        stale = [sample for sample in epoch.samples if (sample, epoch.number) not in reads]
        if epoch.number is not None and stale:
            yield Rule.EPOCH_NUMBER.broken(
                epoch.last_step,
                "set_epoch did not reach the copy of the dataset that was read",
                f"samples read in epoch {epoch.number}",
                f"sample {stale[0]}, read in an earlier one",
                predicate=Equals(epoch.steps, EPOCH, samples=(epoch.number,), taken_as="set"),
            )
            return
