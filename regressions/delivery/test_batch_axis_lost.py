"""A last batch of one sample has the shape of a sample.

MXNet's loader unwrapped what a worker sent if its length was one, which was meant for a sample with
a single field. An array of one row has that length too. Every sample still arrives, so only the
shapes tell: all batches of an epoch must have the same number of axes.
"""

from collections.abc import Iterator
from typing import Any

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader
from loaderguard.regression import Family, Regression, Shown, Sign, Variant
from loaderguard.steps import Finish

ONE_LEFT = "remainder_dropped/remainder-of-one[2-workers]"


class UnwrapsOneRow(DataLoader):
    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        for batch in super().__iter__():
            yield {key: rows[0] if len(rows) == 1 else rows for key, rows in batch.items()}


regression = Regression(
    name="batch_axis_lost",
    family=Family.DELIVERY,
    title="A batch of one sample loses its first axis",
    link="https://github.com/apache/mxnet/issues/16994",
    scenarios=[],
    shares=[ONE_LEFT],
    variants=[Variant(UnwrapsOneRow, ONE_LEFT, Kind.WRONG_DATA, Finish)],
    signs=[Sign(Rule.AXES)],
    remedy="A batch is collated and sent in the same way, whatever its size.",
    shown_on=[Shown("mxnet 1.5.1", ONE_LEFT, Kind.WRONG_DATA, fixed="mxnet 1.9.1")],
)
