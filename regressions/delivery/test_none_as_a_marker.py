"""An epoch ends, starts again or hangs at a sample that is `None`.

TorchData's look-ahead used `None` both as a value and for "nothing yet". A queue whose end marker
is `None`, or a test for truth, goes wrong in the same way. A loader may refuse such a sample with
an error, pass it on or leave it out. It must not lose the others. Bare strings are tried too, as
a collate function may take one for a sequence.
"""

from collections.abc import Iterator
from typing import Any

from loaderguard.findings import Kind
from loaderguard.loader.dataloader import DataLoader
from loaderguard.loader.sources import EndOfStream, MapSource, Source
from loaderguard.regression import (
    EPOCH,
    HANGS,
    MISPLACED,
    NO_WORKERS,
    WORKERS,
    Condition,
    Family,
    Regression,
    Shown,
    Sign,
    Variant,
)
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import Finish

SCENARIOS = [
    *Scenario("sample-is-none", EPOCH, Options(1), Dataset(12, blank=(5,))).across(
        NO_WORKERS, WORKERS
    ),
    *Scenario("sample-is-empty", EPOCH, Options(1), Dataset(12, blank=(5,), blank_as="[]")).across(
        NO_WORKERS, WORKERS
    ),
    Scenario("samples-are-strings", EPOCH, dataset=Dataset(12, structure="text")),
]


class SourceThatEndsAtNothing(MapSource):
    def _read(self, indices: Any) -> Iterator[Any]:
        for sample in super()._read(indices):
            if sample is None:
                raise EndOfStream
            yield sample


class EndsAtNone(DataLoader):
    def _make_source(self) -> Source:
        if self._is_stream:
            return super()._make_source()
        return SourceThatEndsAtNothing(self.dataset, self.collate_fn)


regression = Regression(
    name="none_as_a_marker",
    family=Family.DELIVERY,
    title="A sample that is None or empty is taken for a marker",
    link="https://github.com/meta-pytorch/data/issues/1551",
    scenarios=SCENARIOS,
    variants=[Variant(EndsAtNone, "sample-is-none[no-workers]", Kind.WRONG_DATA, Finish)],
    signs=[Sign(*MISPLACED, *HANGS, Condition.BLANK)],
    remedy="A batch, an error and the end are three types of message, whatever a sample is.",
    shown_on=[Shown("paddlepaddle 3.3.1", "sample-is-empty[no-workers]", Kind.WRONG_DATA)],
)
