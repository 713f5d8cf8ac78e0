"""An intermittent "generator already executing".

For iterable datasets, Paddle's consumer and its reader thread both drew indices from the sampler's
generator. The fix is a lock. Unlocked sharing shows when one thread is stopped inside the shared
object, so some reads are held while others go on. Many short epochs also allow for a chance race.
The second thread may also be the last epoch's, if a reset gave up waiting for it in a long read.
`loaderguard fuzz` goes further, and preempts threads at the loader's own lines.
"""

from collections.abc import Generator
from typing import Any

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader
from loaderguard.loader.pool import Pool
from loaderguard.regression import (
    MISPLACED,
    NO_WORKERS,
    THREADS,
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
    Break,
    Fill,
    Finish,
    Hold,
    Iter,
    Next,
    Release,
    Reset,
)

OVERLAPPING = [Hold(0), Hold(4), Iter(), Next(2), Release(), Finish()]

SCENARIOS = [
    *Scenario("two-reads-overlap", OVERLAPPING).across(WORKERS, THREADS),
    *Scenario("iterable-reads-overlap", OVERLAPPING, dataset=Dataset(40, "iterable")).across(
        WORKERS, THREADS
    ),
    *Scenario(
        "many-short-epochs", [Iter(), Finish(), Break()] * 5, Options(batch_size=1), Dataset(60)
    ).across({"num_workers": 4}),
    *Scenario(
        "old-reader-outlasts-the-reset",
        [Hold(8, seconds=2), Iter(), Next(), Fill(), Reset(), Fill(), Release(), Fill(), Finish()],
    ).across(NO_WORKERS, THREADS),
]


class ThroughOneGenerator:
    def __init__(self, dataset: Any) -> None:
        self._reads = self._read(dataset)
        next(self._reads)

    def _read(self, dataset: Any) -> Generator[Any, int, None]:
        sample = None
        while True:
            sample = dataset[(yield sample)]

    def __getitem__(self, index: int) -> Any:
        return self._reads.send(index)


class SharesAGenerator(DataLoader):
    def _make_pool(self) -> Pool:
        if not self._is_stream and self.worker_type == "thread":
            self.dataset = ThroughOneGenerator(self.dataset)
        return super()._make_pool()


regression = Regression(
    name="shared_generator",
    family=Family.FORK_THREAD_SAFETY,
    title="Two threads advance one generator with no lock",
    link="https://github.com/PaddlePaddle/Paddle/pull/26241",
    scenarios=SCENARIOS,
    variants=[Variant(SharesAGenerator, "two-reads-overlap[2-thread]", Kind.WRONG_ERROR, Next)],
    signs=[
        Sign(Rule.UNPROVOKED_ERROR, Condition.SEVERAL_WORKERS, Condition.THREADS),
        Sign(
            *MISPLACED,
            Condition.NEW_EPOCH,
            Condition.UNFINISHED,
            Condition.SLOW_READ,
            Condition.NO_WORKERS,
        ),
    ],
    remedy="Only the consumer's thread draws from the sampler, and each worker has a source of "
    "its own.",
    shown_on=[
        Shown("torchdata 0.11.0", "old-reader-outlasts-the-reset[no-workers]", Kind.WRONG_DATA)
    ],
)
