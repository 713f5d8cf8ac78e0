"""Which orderings a scenario covers."""

import itertools
from collections.abc import Iterator

from .. import steps
from ..scenario import Scenario

EPOCH_ENDINGS = ("untouched", "partial", "exact", "finished")


def orderings(scenario: Scenario) -> dict[str, set[str]]:
    names = [
        _name(step) for step in scenario.program if not isinstance(step, steps.Hold | steps.Delay)
    ]
    return {
        "step_pairs": {" > ".join(pair) for pair in itertools.pairwise(names)},
        "epoch_triples": epoch_triples(scenario),
        "configurations": {f"{scenario.dataset.kind}, {scenario.options.label}"},
        "delayed_lines": {
            f"{step.file}:{step.line}" for step in scenario.steps if isinstance(step, steps.Delay)
        },
    }


def epoch_triples(scenario: Scenario) -> set[str]:
    epochs = list(_epochs(scenario))
    return {" > ".join(epochs[at : at + 3]) for at in range(len(epochs) - 2)}


def _name(step: steps.Step) -> str:
    return f"exit by {step.how}" if isinstance(step, steps.Exit) else step.name


def _epochs(scenario: Scenario) -> Iterator[str]:
    """How far each epoch of the first iterator got. `exact` is every batch, but not the end."""
    batches = -(-scenario.dataset.length // scenario.options.batch_size)
    taken: list[int] = []
    for step in scenario.steps:
        if not isinstance(step, steps.IteratorStep) or step.iterator:
            continue
        if isinstance(step, steps.Iter | steps.Reset):
            taken.append(0)
        elif isinstance(step, steps.Next | steps.Finish):
            taken[-1] += step.batches if isinstance(step, steps.Next) else batches + 1
    for count in taken:
        if not count:
            yield "untouched"
        elif count < batches:
            yield "partial"
        else:
            yield "exact" if count == batches else "finished"
