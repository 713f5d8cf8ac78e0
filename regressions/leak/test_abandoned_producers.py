"""Memory runs out in a program that breaks out of its loops.

Ray's producer threads blocked on a full queue, and nothing told them that the consumer had gone.
Each break left them there, with the batches that they held. Threads, processes, descriptors and
memory are all counted, both with one loader and with a new loader for each epoch.
"""

from typing import Any, ClassVar

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.epoch import Epoch
from loaderguard.loader.errors import Failure
from loaderguard.loader.lifecycle import Lease
from loaderguard.loader.messages import Batch
from loaderguard.regression import (
    MIB,
    NO_WORKERS,
    PERSISTENT,
    THREADS,
    WORKERS,
    Clue,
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
    Census,
    Collect,
    Fill,
    Finish,
    Iter,
    Next,
    Step,
)


def repeated_with_census(*cycle: Step) -> list[Step]:
    return [*cycle * 3, Collect(), Census()] * 3


SCENARIOS = [
    *Scenario(
        "one-loader-many-breaks",
        repeated_with_census(Iter(), Next(), Break()),
        dataset=Dataset(400),
    ).across(NO_WORKERS, WORKERS, THREADS),
    *Scenario(
        "one-loader-many-large-epochs",
        repeated_with_census(Iter(), Finish(), Break()),
        Options(batch_size=2),
        Dataset(8, array_bytes=MIB),
    ).across(NO_WORKERS, PERSISTENT),
    Scenario(
        "one-loader-many-large-breaks",
        repeated_with_census(Iter(), Fill(), Next(), Break()),
        Options(2, num_workers=1, persistent_workers=True),
        Dataset(40, array_bytes=MIB),
    ),
    Scenario(
        "one-loader-large-batches-in-flight",
        repeated_with_census(Iter(), Next(), Fill(), Break()),
        Options(3, num_workers=1, persistent_workers=True),
        Dataset(40, array_bytes=2 * MIB),
    ),
    Scenario(
        "new-loaders-large-batches",
        [Iter(), Next(2)],
        Options(num_workers=2),
        Dataset(40, array_bytes=MIB),
        leak_check=True,
    ),
    Scenario(
        "chunks-new-loaders",
        [Iter(), Next()],
        Options(num_workers=2, buffer_size=10),
        Dataset(100, "chunks"),
        leak_check=True,
    ),
    Scenario(
        "new-loaders-whole-epochs",
        [Iter(), Finish()],
        Options(num_workers=2),
        Dataset(9),
        leak_check=True,
    ),
]


class LeaseWithNoFinaliser(Lease[Any]):
    def __del__(self) -> None:
        pass


class LeavesProducers(DataLoader):
    parts = Parts(lease=LeaseWithNoFinaliser)


class EpochThatKeepsBatches(Epoch):
    kept: ClassVar[list[Any]] = []

    def advance(self) -> Batch | Failure | None:
        self.kept.append(super().advance())
        return self.kept[-1]  # type: ignore[no-any-return]


class KeepsEveryBatch(DataLoader):
    parts = Parts(epoch=EpochThatKeepsBatches)


regression = Regression(
    name="abandoned_producers",
    family=Family.LEAK,
    title="Each break leaves blocked producers and their batches behind",
    link="https://github.com/ray-project/ray/pull/34819",
    scenarios=SCENARIOS,
    variants=[
        Variant(LeavesProducers, "one-loader-many-breaks[no-workers]", Kind.LEAK, Census),
        Variant(KeepsEveryBatch, "one-loader-many-large-epochs[no-workers]", Kind.LEAK, Census),
    ],
    signs=[
        Sign(Rule.CENSUS, Condition.UNFINISHED),
        Sign(Rule.CENSUS, Condition.LARGE),
        Sign.in_a_job(Rule.CENSUS, Clue.AFTER_BREAKS),
        Sign.in_a_job(Rule.SHARED_MEMORY),
    ],
    remedy="No worker refers back to the iterator, so dropping it stops them at once.",
    shown_on=[Shown("keras 3.16.0", "one-loader-many-breaks[2-thread]", Kind.LEAK)],
)
