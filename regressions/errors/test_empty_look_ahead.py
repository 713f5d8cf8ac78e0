"""An empty epoch raises "generator raised StopIteration".

To know which batch is the last, Lightning read one ahead. It took the first with a bare `next()`,
inside a generator, where the end of an empty source is an error.
"""

from collections.abc import Iterator
from typing import Any

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader
from loaderguard.regression import Condition, Family, Regression, Shown, Sign, Variant
from loaderguard.steps import Finish


class LooksAheadUnguarded(DataLoader):
    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        return self._starting_with_one(super().__iter__())

    @staticmethod
    def _starting_with_one(batches: Iterator[Any]) -> Iterator[Any]:
        yield next(batches)
        yield from batches


regression = Regression(
    name="empty_look_ahead",
    family=Family.ERRORS,
    title="A look-ahead takes its first batch from a source that has none",
    link="https://github.com/Lightning-AI/pytorch-lightning/pull/7294",
    scenarios=[],
    shares=["smallest_look_ahead/no-samples[no-workers]"],
    variants=[
        Variant(
            LooksAheadUnguarded,
            "smallest_look_ahead/no-samples[no-workers]",
            Kind.WRONG_ERROR,
            Finish,
        )
    ],
    signs=[Sign(Rule.UNPROVOKED_ERROR, Rule.NO_SAMPLE, Condition.EMPTY)],
    remedy="It takes every batch in the same way, and the first is no exception.",
    shown_on=[
        Shown(
            "pytorch-lightning 1.2.10",
            "smallest_look_ahead/no-samples[no-workers]",
            Kind.WRONG_ERROR,
            fixed="pytorch-lightning 1.3.0",
        )
    ],
)
