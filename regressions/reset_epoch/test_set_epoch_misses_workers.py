"""Every epoch comes in the same order.

`set_epoch` changed the parent's copy of a Hugging Face dataset. Persistent workers had copies of
their own, which were not updated and went on shuffling as for epoch 0. The fix put the number in
shared memory. Two things are checked: the number that each copy has, and the order that results.
"""

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader
from loaderguard.regression import (
    NO_WORKERS,
    PERSISTENT,
    WORKERS,
    Family,
    Regression,
    Shown,
    Sign,
    Variant,
)
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import (
    Break,
    Finish,
    Iter,
    SetEpoch,
)

NUMBERED = [step for number in (0, 1, 2) for step in (SetEpoch(number), Iter(), Finish(), Break())]

SCENARIOS = [
    *Scenario("each-copy-has-the-number", NUMBERED, dataset=Dataset(16, epoch_aware=True)).across(
        WORKERS, PERSISTENT
    ),
    *Scenario("each-epoch-has-a-new-order", NUMBERED, Options(shuffle=True), Dataset(30)).across(
        NO_WORKERS, WORKERS, PERSISTENT
    ),
]


class TellsOnlyItsOwnCopy(DataLoader):
    def _update_copies(self) -> None:
        return None


class ShufflesOnce(DataLoader):
    def set_epoch(self, epoch: int) -> None:
        super().set_epoch(0)


regression = Regression(
    name="set_epoch_misses_workers",
    family=Family.RESET_EPOCH,
    title="The epoch's number never reaches the workers, so the order repeats",
    link="https://github.com/huggingface/datasets/issues/6673",
    scenarios=SCENARIOS,
    variants=[
        Variant(
            TellsOnlyItsOwnCopy, "each-copy-has-the-number[2-persistent]", Kind.WRONG_DATA, Finish
        ),
        Variant(ShufflesOnce, "each-epoch-has-a-new-order[2-workers]", Kind.WRONG_DATA, Finish),
    ],
    signs=[
        Sign(Rule.EPOCH_NUMBER, Rule.RESHUFFLE),
        Sign.in_a_job(Rule.STALE_DATASET),
    ],
    remedy="After `set_epoch`, persistent workers get the number with their next epoch, or are "
    "replaced if the method does more than store it.",
    shown_on=[
        Shown("accelerate 1.16.0", "each-copy-has-the-number[2-persistent]", Kind.WRONG_DATA)
    ],
)
