"""Did the loader leave alone the count of a stream that numbers its own epochs?"""

from collections import defaultdict
from collections.abc import Iterator

from ... import steps
from ...core.predicates import EPOCH, OtherOrder
from ...findings import Finding, Rule
from ...protocol.events import EpochSet, Read
from ..history import History
from .epochs import compared, epochs_in


def check_epoch_count(history: History) -> Iterator[Finding]:
    """A new copy of the dataset starts from 0 in any loader, so only `set_epoch` is blamed."""
    scenario = history.scenario
    is_asked_for = scenario.has(steps.SetEpoch, steps.SetDatasetEpoch, steps.Load)
    epochs = [epoch for epoch in epochs_in(history) if epoch.finished and not epoch.build]
    if not scenario.dataset.counts_epochs or is_asked_for or len(epochs) < 2:
        return
    told = {event.pid for event in history.all(EpochSet)}
    if any(pid in told and len(counts) == 1 for pid, counts in counts_on_rereading(history)):
        message = "the loader calls set_epoch() unasked, which puts the dataset's own count back"
        yield compared(
            Rule.COUNT_UNDONE,
            epochs[0],
            epochs[1],
            message,
            "a new number",
            "the same number",
            predicate=OtherOrder(epochs[1].steps, EPOCH, earlier=epochs[0].steps),
        )


def counts_on_rereading(history: History) -> list[tuple[int, set[int]]]:
    """For each sample that one process read again: that process, and the dataset's counts."""
    counts: dict[tuple[int, int], list[int]] = defaultdict(list)
    for read in history.all(Read):
        counts[read.pid, read.sample].append(read.epoch)
    return [(pid, set(seen)) for (pid, _), seen in counts.items() if len(seen) > 1]
