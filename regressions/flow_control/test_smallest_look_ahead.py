"""`predownload=0` hangs.

MosaicML's downloader ran n samples ahead of the consumer, which at zero left out the very sample
that the consumer was waiting for. The fix makes it n + 1. Such mistakes show at the smallest value
of each setting: the window, the batch, the number of workers and the dataset.
"""

from loaderguard.findings import Kind
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.epoch import Epoch
from loaderguard.regression import (
    NEXT_HANGS,
    NO_WORKERS,
    ONE_WORKER,
    PERSISTENT,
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
    Reset,
)

EPOCHS = [Iter(), Finish(), Reset(), Finish()]

SCENARIOS = [
    *Scenario("window-of-one", EPOCHS, Options(batch_size=1, prefetch_factor=1), Dataset(7)).across(
        ONE_WORKER, PERSISTENT
    ),
    *Scenario("one-sample", EPOCHS, Options(batch_size=1), Dataset(1)).across(
        NO_WORKERS, ONE_WORKER
    ),
    *Scenario("no-samples", EPOCHS, dataset=Dataset(0)).across(NO_WORKERS, WORKERS),
    Scenario(
        "chunks-cache-of-one-batch",
        EPOCHS,
        Options(4, num_workers=1, buffer_size=4),
        Dataset(18, "chunks", piece_size=3),
    ),
    Scenario(
        "shards-queue-of-one",
        EPOCHS,
        Options(1, num_workers=1, buffer_size=1),
        Dataset(7, "shards"),
    ),
]


class EpochThatIsOneShort(Epoch):
    def start(self) -> None:
        self._prefetch -= 1
        super().start()
        self.turns.extend([] if self._prefetch else [0])


class WindowExcludesTheAwaited(DataLoader):
    parts = Parts(epoch=EpochThatIsOneShort)


regression = Regression(
    name="smallest_look_ahead",
    family=Family.FLOW_CONTROL,
    title="With the least look-ahead, the awaited sample is never fetched",
    link="https://github.com/mosaicml/streaming/pull/383",
    scenarios=SCENARIOS,
    variants=[Variant(WindowExcludesTheAwaited, "window-of-one[1-workers]", Kind.HANG, Finish)],
    signs=[Sign(*NEXT_HANGS, Condition.SMALL_PREFETCH)],
    remedy="The awaited batch counts as one of the open requests, and there is always at least "
    "one.",
    shown_on=[Shown("keras 3.16.0", "no-samples[2-workers]", Kind.HANG)],
)
