"""Do the ranks' shares add up to the dataset, in the same number of steps?"""

from collections.abc import Iterator

from ...findings import Finding, Rule
from ..expectation import slack_of_ranks
from ..history import History
from .clues import Clue
from .epochs import epochs_in


def check_ranks(history: History) -> Iterator[Finding]:
    options, length = history.scenario.options, history.scenario.dataset.length
    firsts = {epoch.build: epoch for epoch in reversed(epochs_in(history))}
    shares = [firsts[rank] for rank in range(options.world_size) if rank in firsts]
    if options.world_size == 1 or sum(each.finished for each in shares) < options.world_size:
        return
    step, slack = shares[-1].last_step, slack_of_ranks(history.scenario)
    counts = [len(each.batches) for each in shares]
    samples = [sample for each in shares for sample in each.samples]
    missing, repeated = length - len(set(samples)), len(samples) - len(set(samples))
    if len(set(counts)) > 1:
        message = "the ranks get different numbers of batches, so a collective on each would hang"
        yield Rule.RANKS.broken(step, message, "equal counts", f"{counts} batches")
    elif max(missing, repeated) >= slack or (missing and repeated):
        yield Rule.RANKS.broken(
            step,
            "the ranks' shares do not add up to the dataset",
            "each sample on one rank",
            f"{missing} missing, {repeated} repeated",
            about=[] if repeated else [Clue.ONLY_MISSING.value],
        )
