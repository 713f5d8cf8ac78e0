"""Did what should differ, from worker to worker and from epoch to epoch, differ?"""

import itertools
import math
from collections.abc import Iterator

from .. import steps
from ..capabilities import Capabilities
from ..findings import Finding, Kind, Rule
from ..history import Event, History
from .epochs import epochs_in

LEAST_SHUFFLED = 20
"""So many samples come in the same order twice by a chance of 1 in 10**18."""


def check_draws(history: History, target: Capabilities) -> Iterator[Finding]:
    """A loader may by right repeat an epoch that was abandoned, resumed or numbered alike."""
    scenario = history.scenario
    if not scenario.dataset.draws or scenario.has(steps.Load, steps.SetEpoch, steps.Fork):
        return
    epochs = epochs_in(history)
    pairs = itertools.pairwise(epochs)
    end = next((b.first_step for a, b in pairs if b.build or not a.finished), math.inf)
    seen: dict[tuple[str, float], Event] = {}
    for read in history.of_kind("read"):
        for draw in read["draws"].items():
            first = seen.setdefault(draw, read)
            if first is not read and draw[1] is not None and read.step < end:
                is_next = any(first.step < each.first_step <= read.step for each in epochs[1:])
                where = "from one epoch to the next" if is_next else "within an epoch"
                yield Finding(
                    Kind.WRONG_DATA,
                    next(
                        (each.last_step for each in epochs if each.last_step >= read.step),
                        read.step,
                    ),
                    f"the random numbers of {draw[0]} repeat {where}",
                    "a different number for each read",
                    f"{draw[1]:.6f} for samples {first['sample']} and {read['sample']}",
                    rule=Rule.DRAWS,
                    about=[draw[0]],
                )
                return


def check_reshuffle(history: History, target: Capabilities) -> Iterator[Finding]:
    options = history.scenario.options
    if not options.shuffle or options.world_size > 1 or target.rebuilt_each_epoch:
        return
    for old, new in itertools.pairwise(epochs_in(history)):
        # A loader that has set_epoch may wait to be told.
        is_new = new.number not in (None, old.number or 0) or not target.sets_epoch
        if (
            is_new
            and old.finished
            and old.build == new.build
            and len(new.samples) >= LEAST_SHUFFLED
            and new.samples == old.samples
        ):
            message = "the shuffled epoch repeats the order of the last"
            yield Finding(
                Kind.WRONG_DATA,
                new.last_step,
                message,
                "a new order",
                "the same order",
                rule=Rule.RESHUFFLE,
            )
            return


def check_epoch_number(history: History, target: Capabilities) -> Iterator[Finding]:
    if not history.first("epoch-set"):
        return
    reads = {(read["sample"], read["epoch"]) for read in history.of_kind("read")}
    for epoch in epochs_in(history):
        stale = [each for each in epoch.samples if (each, epoch.number) not in reads]
        if epoch.number is not None and stale:
            yield Finding(
                Kind.WRONG_DATA,
                epoch.last_step,
                "set_epoch did not reach the copy of the dataset that was read",
                f"samples read in epoch {epoch.number}",
                f"sample {stale[0]}, read in an earlier one",
                rule=Rule.EPOCH_NUMBER,
            )
            return
