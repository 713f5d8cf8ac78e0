"""An epoch silently begins at batch k.

timm's `MultiEpochsDataLoader` keeps its workers by serving every epoch from one inner iterator.
When an epoch is abandoned, the next carries on from there. The account is that of the change's
author and the change was not merged, so the cause is inferred.
"""

from loaderguard.findings import Kind
from loaderguard.loader.dataloader import DataLoader
from loaderguard.loader.iterator import BatchIterator
from loaderguard.regression import (
    MIB,
    MISPLACED,
    NO_WORKERS,
    ONE_AHEAD,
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
    Iter,
    Next,
    Reset,
)

TWO_BREAKS = [Iter(), Next(3), Fill(), Break(), Iter(), Fill(), Next(), Break(), Iter(), Finish()]

SCENARIOS = [
    *Scenario("two-breaks-then-a-whole-epoch", TWO_BREAKS, dataset=Dataset(42)).across(
        NO_WORKERS, WORKERS, ONE_AHEAD
    ),
    *Scenario(
        "iterable-reset-half-way",
        [Iter(), Next(3), Fill(), Reset(), Fill(), Finish()],
        dataset=Dataset(42, "iterable"),
    ).across(NO_WORKERS, ONE_AHEAD),
    Scenario(
        "large-batches-reset-twice",
        [Iter(), Next(2), Fill(), Reset(), Fill(), Reset(), Fill(), Next(2), Fill(), Finish()],
        Options(2, num_workers=1, prefetch_factor=1, persistent_workers=True),
        Dataset(13, array_bytes=MIB),
    ),
    Scenario(
        "two-iterators-in-turn",
        [Iter(), Next(2), Iter(1), Next(3, iterator=1), Finish(), Finish(1)],
        Options(num_workers=2),
    ),
]


class CarriesOn(DataLoader):
    def __iter__(self) -> BatchIterator:
        self.load_state_dict(self.state_dict())
        return super().__iter__()


regression = Regression(
    name="position_carries_over",
    family=Family.RESET_EPOCH,
    title="After a break, the next epoch starts where the last one stopped",
    link="https://github.com/huggingface/pytorch-image-models/pull/213",
    scenarios=SCENARIOS,
    variants=[
        Variant(CarriesOn, "two-breaks-then-a-whole-epoch[2-workers]", Kind.WRONG_DATA, Next)
    ],
    signs=[Sign(*MISPLACED, Condition.NEW_EPOCH, Condition.UNFINISHED)],
    remedy="Each `iter()` starts the sampler anew, unless a state has just been loaded.",
    shown_on=[Shown("timm 1.0.32", "two-breaks-then-a-whole-epoch[2-workers]", Kind.WRONG_DATA)],
)
