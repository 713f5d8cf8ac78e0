"""Do the workers' random numbers follow the seed, and differ from rank to rank?"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from ... import steps
from ...core.options import SAMPLERS
from ...core.predicates import Bounded, Measure, OtherOrder, SameOrder
from ...findings import Finding, Rule
from ...protocol.events import Read
from ..history import History
from .epochs import DeliveredEpoch, epochs_in


@dataclass(frozen=True)
class _FirstEpoch:
    epoch: DeliveredEpoch
    draws: dict[str, dict[int, float]]
    """For each generator, what a worker process drew for each sample.

    A loader that prefetches before `iter()` has read some earlier, and those are left out. If it
    then throws that work away, the later read is the one that is delivered.
    """


def _first_epochs(history: History) -> list[_FirstEpoch]:
    """One for each loader, or none unless each has read one whole epoch and no more."""
    scenario = history.scenario
    if not scenario.dataset.draws or scenario.options.seed is None:
        return []
    epochs = epochs_in(history)
    if scenario.has(steps.Save, steps.SetEpoch, steps.Fork, steps.BuildSecond, steps.Draw) or any(
        epoch.build != number or not epoch.finished for number, epoch in enumerate(epochs)
    ):
        return []
    found = [_FirstEpoch(epoch, {}) for epoch in epochs]
    for first, read in itertools.product(found, filter(history.is_in_a_child, history.all(Read))):
        if first.epoch.first_step <= read.step <= first.epoch.last_step:
            for generator, number in read.draws.items():
                first.draws.setdefault(generator, {})[read.sample] = number
    return found


def check_draws_of_ranks(history: History) -> Iterator[Finding]:
    """A loader whose rank only its sampler knows leaves it to the program to seed each rank."""
    capabilities, options = history.capabilities, history.scenario.options
    is_told = capabilities.is_told_its_rank or capabilities.parameters.keys().isdisjoint(SAMPLERS)
    if options.world_size == 1 or not is_told or capabilities.has_global_seed:
        return
    for one, other in itertools.combinations(_first_epochs(history)[: options.world_size], 2):
        for generator, draws in other.draws.items():
            earlier = {number: sample for sample, number in one.draws.get(generator, {}).items()}
            for sample, number in draws.items():
                if earlier.get(number, sample) != sample:
                    yield Rule.DRAWS.broken(
                        other.epoch.last_step,
                        f"the random numbers of {generator} repeat from rank to rank",
                        "a different number for each read",
                        f"{number:.6f} for samples {earlier[number]} and {sample}",
                        subject=generator,
                        predicate=Bounded(
                            holding=generator, measure=Measure.REPEATS_AMONG_RANKS, most=0
                        ),
                    )
                    return


def check_draws_of_seeds(history: History) -> Iterator[Finding]:
    """A framework's seed fixes every draw. A loader's own may be meant for the order alone."""
    options, capabilities = history.scenario.options, history.capabilities
    if options.world_size > 1:
        return
    is_promised = capabilities.has_global_seed and capabilities.has_a_fixed_order(history.scenario)
    for old, new in itertools.pairwise(_first_epochs(history)):
        seeds = options.seed_of(old.epoch.build), options.seed_of(new.epoch.build)
        for generator in sorted(old.draws.keys() & new.draws.keys()):
            before, now = old.draws[generator], new.draws[generator]
            if not (in_both := before.keys() & now.keys()):
                continue
            is_repeated = all(before[sample] == now[sample] for sample in in_both)
            comparison = new.epoch.steps, generator
            if seeds[0] != seeds[1] and is_repeated:
                yield Rule.DRAWS.broken(
                    new.epoch.last_step,
                    f"the random numbers of {generator} repeat under another seed",
                    f"other numbers for seed {seeds[1]}",
                    f"those of seed {seeds[0]}",
                    subject=generator,
                    predicate=OtherOrder(*comparison, earlier=old.epoch.steps),
                )
                return
            if seeds[0] == seeds[1] and is_promised and not is_repeated:
                yield Rule.SEED_DRAWS.broken(
                    new.epoch.last_step,
                    f"seed {seeds[0]} does not fix the workers' random numbers of {generator}",
                    subject=generator,
                    predicate=SameOrder(*comparison, earlier=old.epoch.steps),
                )
                return
