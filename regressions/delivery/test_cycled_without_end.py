"""An epoch over iterable datasets never ends.

Lightning's combined loader restarted its shorter sources until it had as many batches as the
longest. It took the length of a source that had none to be infinite.
"""

from typing import Any

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader
from loaderguard.loader.sources import Source, StreamSource
from loaderguard.regression import Condition, Family, Regression, Shown, Sign, Variant
from loaderguard.steps import Finish


class SourceThatFillsItsLength(StreamSource):
    def _read(self) -> list[Any]:
        samples = super()._read()
        length = len(self.dataset) if hasattr(self.dataset, "__len__") else float("inf")
        if not samples and 0 < self.cursor[0] < length:
            self._open(self.dataset)
            return super()._read()
        return samples


class CyclesItsStream(DataLoader):
    def _make_source(self) -> Source:
        if not self._is_stream:
            return super()._make_source()
        return SourceThatFillsItsLength(
            self.dataset, self.collate_fn, self.batch_size, self.drop_last
        )


regression = Regression(
    name="cycled_without_end",
    family=Family.DELIVERY,
    title="A source with no length is started again for ever",
    link="https://github.com/Lightning-AI/pytorch-lightning/pull/8889",
    scenarios=[],
    shares=[
        "stream_read_twice/full-last-batch",
        "remainder_dropped/iterable-remainder[no-workers]",
    ],
    variants=[
        Variant(CyclesItsStream, "stream_read_twice/full-last-batch", Kind.WRONG_DATA, Finish)
    ],
    signs=[Sign(Rule.REPEATED, Rule.SURPLUS, Condition.ITERABLE)],
    remedy="A stream ends when its iterator does, and its length is never used.",
    shown_on=[
        Shown(
            "pytorch-lightning 1.4.2",
            "remainder_dropped/iterable-remainder[no-workers]",
            Kind.WRONG_DATA,
            fixed="pytorch-lightning 1.4.3",
        )
    ],
)
