"""The last samples of an iterable dataset never arrive.

Paddle did not pass `drop_last` to its fetcher for iterable datasets, which therefore always
dropped. Map-style datasets were correct. So each kind of dataset is tried with lengths that do not
divide, by the batch size or by the number of workers.
"""

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader
from loaderguard.loader.sources import Source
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
    Finish,
    Iter,
)

EPOCH = [Iter(), Finish()]

SCENARIOS = [
    *Scenario("iterable-remainder", EPOCH, Options(128), Dataset(1500, "iterable")).across(
        NO_WORKERS, WORKERS
    ),
    *Scenario("remainder-of-one", EPOCH, Options(5), Dataset(36)).across(NO_WORKERS, WORKERS),
    Scenario(
        "chunks-remainder", EPOCH, Options(5, num_workers=2), Dataset(38, "chunks", piece_size=7)
    ),
    Scenario(
        "shards-remainder", EPOCH, Options(5, num_workers=3), Dataset(38, "shards", piece_size=7)
    ),
    Scenario("less-than-a-batch", EPOCH, Options(8, num_workers=2), Dataset(5)),
    Scenario("only-batch-dropped", EPOCH, Options(4, num_workers=2, drop_last=True), Dataset(3)),
    Scenario("shuffled-remainder", EPOCH, Options(5, num_workers=2, shuffle=True), Dataset(38)),
    Scenario("dropped-on-request", EPOCH, Options(5, num_workers=2, drop_last=True), Dataset(38)),
    Scenario(
        "iterable-dropped-on-request", EPOCH, Options(5, drop_last=True), Dataset(38, "iterable")
    ),
]


class AlwaysDropsFromStreams(DataLoader):
    def _make_source(self) -> Source:
        self.drop_last = True
        return super()._make_source()


regression = Regression(
    name="remainder_dropped",
    family=Family.DELIVERY,
    title="The short last batch is lost, whatever drop_last says",
    link="https://github.com/PaddlePaddle/Paddle/issues/35883",
    scenarios=SCENARIOS,
    variants=[
        Variant(AlwaysDropsFromStreams, "iterable-remainder[no-workers]", Kind.WRONG_DATA, Finish)
    ],
    signs=[Sign(Rule.SHORT_EPOCH, Condition.REMAINDER)],
    remedy="A stream that ends in mid-batch still gives that batch, unless `drop_last` is set.",
    shown_on=[
        Shown(
            "paddlepaddle 3.3.1", "iterable-remainder[no-workers]", Kind.WRONG_DATA, put_back=True
        )
    ],
)
