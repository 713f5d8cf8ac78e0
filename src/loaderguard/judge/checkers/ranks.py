"""In each epoch, do the ranks' shares add up to the dataset, in the same number of steps?"""

import itertools
from collections.abc import Iterator, Sequence

from ...core.details import Clue, Extent
from ...core.predicates import Bounded, Measure
from ...findings import Finding, Rule
from ..expectation import may_miss, slack_of_ranks
from ..history import History
from .epochs import DeliveredEpoch, epochs_in


def check_ranks(history: History) -> Iterator[Finding]:
    world_size = history.scenario.options.world_size
    builds = itertools.groupby(epochs_in(history), lambda epoch: epoch.build)
    ranks = [list(epochs) for build, epochs in builds if build < world_size]
    if world_size == 1 or len(ranks) < world_size:
        return
    found: dict[Rule | None, Finding] = {}
    for shares in zip(*ranks, strict=False):
        if not all(share.finished and share.number == shares[0].number for share in shares):
            break
        for finding in (*_unequal(shares), *_uncovered(history, shares)):
            found.setdefault(finding.rule, finding)
    yield from found.values()


def _unequal(shares: Sequence[DeliveredEpoch]) -> Iterator[Finding]:
    """The finding is put at the first rank, as a step has only one finding of a kind."""
    counts = [len(epoch.batches) for epoch in shares]
    if len(set(counts)) > 1:
        message = "the ranks get different numbers of batches, so a collective on each would hang"
        step = shares[0].last_step
        yield Rule.UNEQUAL_RANKS.broken(
            step,
            message,
            "equal counts",
            f"{counts} batches",
            predicate=Bounded(measure=Measure.DIFFERENT_BATCH_COUNTS, most=1),
        )


def _uncovered(history: History, shares: Sequence[DeliveredEpoch]) -> Iterator[Finding]:
    scenario = history.scenario
    samples = [sample for epoch in shares for sample in epoch.samples]
    missing = scenario.dataset.length - len(set(samples))
    repeated = len(samples) - len(set(samples))
    # A loader that picks the samples has no need to repeat one while it leaves another out.
    picks = scenario.probe.is_indexed and not scenario.dataset.splits_by_rank
    most_repeated = 0 if missing and picks else slack_of_ranks(scenario) - 1
    if missing > may_miss(scenario) or repeated > most_repeated:
        bound = Bounded(measure=Measure.SAMPLES_ON_NO_RANK, most=may_miss(scenario))
        if missing <= may_miss(scenario):
            bound = Bounded(measure=Measure.REPEATS_AMONG_RANKS, most=most_repeated)
        options = scenario.options
        in_a_round = options.batch_size * options.world_size * max(1, options.num_workers)
        yield Rule.RANKS.broken(
            shares[-1].last_step,
            "the ranks' shares do not add up to the dataset",
            "each sample on one rank",
            f"{missing} missing, {repeated} repeated",
            clues=[] if repeated else [Clue.ONLY_MISSING],
            extent=Extent.of_samples(missing, repeated, scenario.dataset.length, in_a_round),
            predicate=bound,
        )
