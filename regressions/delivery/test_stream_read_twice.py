"""One epoch goes through the dataset twice.

PyTorch's fetcher called `next` again on an iterator that had already raised `StopIteration`, and
the reporter's iterator answered by starting over. The bug needs a short last batch, where the
fetcher swallowed the first `StopIteration`. That is inferred from the source of the time.
"""

from typing import Any

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader
from loaderguard.loader.sources import Source, StreamSource
from loaderguard.regression import (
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
from loaderguard.steps import (
    Fill,
    Finish,
    Iter,
    Next,
)

SCENARIOS = [
    *Scenario(
        "short-last-batch", [Iter(), Finish()], dataset=Dataset(10, "iterable", rewinds=True)
    ).across(NO_WORKERS, WORKERS),
    Scenario(
        "full-last-batch",
        [Iter(), Fill(), Finish(), Next()],
        Options(num_workers=2),
        Dataset(16, "iterable", rewinds=True),
    ),
]


class SourceThatForgetsTheEnd(StreamSource):
    def _read(self) -> list[Any]:
        stream = self._stream
        samples = super()._read()
        self._stream = stream
        return samples


class AsksAgain(DataLoader):
    def _make_source(self) -> Source:
        if not self._is_stream:
            return super()._make_source()
        return SourceThatForgetsTheEnd(
            self.dataset, self.collate_fn, self.batch_size, self.drop_last
        )


regression = Regression(
    name="stream_read_twice",
    family=Family.DELIVERY,
    title="An iterator is asked again after its end, and starts over",
    link="https://github.com/pytorch/pytorch/issues/59312",
    scenarios=SCENARIOS,
    variants=[Variant(AsksAgain, "short-last-batch[no-workers]", Kind.WRONG_DATA, Finish)],
    signs=[Sign(Rule.REPEATED, Rule.SURPLUS, Rule.ENDLESS_READING, Condition.REWINDS)],
    remedy="It lets go of the dataset's iterator at the first `StopIteration`.",
    shown_on=[
        Shown("torch 1.7.0", "short-last-batch[no-workers]", Kind.WRONG_DATA, fixed="torch 2.13.0")
    ],
)
