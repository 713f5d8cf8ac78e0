"""The second epoch has no steps, and the third starts again from the beginning.

Keras stopped its enqueuer and discarded the queue in `on_epoch_end`, while the training loop went
on with the same iterator. Only the epoch after that built a new one. So it takes three epochs to
see all of it, whether the loop runs to the end or takes a fixed number of steps.
"""

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.epoch import Epoch
from loaderguard.regression import (
    NO_WORKERS,
    PERSISTENT,
    WORKERS,
    Condition,
    Family,
    Regression,
    Sign,
    Variant,
)
from loaderguard.scenario import Dataset, Scenario
from loaderguard.steps import (
    Break,
    Finish,
    Iter,
    Next,
    Reset,
)

WHOLE = [Iter(), Finish(), Break()]
FIXED_STEPS = [Iter(), Next(5), Break()]

SCENARIOS = [
    *Scenario("four-whole-epochs", WHOLE * 4, dataset=Dataset(18)).across(
        NO_WORKERS, WORKERS, PERSISTENT
    ),
    *Scenario("a-fixed-number-of-steps", [*FIXED_STEPS * 3, *WHOLE], dataset=Dataset(20)).across(
        NO_WORKERS, WORKERS, PERSISTENT
    ),
    *Scenario(
        "asked-again-after-the-end", [Iter(), Finish(), Next(), Next(), Reset(), Finish()]
    ).across(NO_WORKERS, WORKERS),
]


class EpochOnAStoppedQueue(Epoch):
    def start(self) -> None:
        if not vars(self.pool).pop("stopped", False):
            super().start()
            vars(self.pool)["stopped"] = True


class SkipsEveryOtherEpoch(DataLoader):
    parts = Parts(epoch=EpochOnAStoppedQueue)


regression = Regression(
    name="every_other_epoch_empty",
    family=Family.RESET_EPOCH,
    title="The end of one epoch stops the workers that the next one needs",
    link="https://github.com/keras-team/keras/pull/20123",
    scenarios=SCENARIOS,
    variants=[
        Variant(SkipsEveryOtherEpoch, "four-whole-epochs[2-persistent]", Kind.WRONG_DATA, Finish)
    ],
    signs=[Sign(Rule.SHORT_EPOCH, Condition.NEW_EPOCH)],
    remedy="Each `iter()` makes a new epoch, and the end of one leaves persistent workers running.",
    why_not_shown="Keras 3.4.1 passes on the PyTorch backend, and no other has been tried.",
)
