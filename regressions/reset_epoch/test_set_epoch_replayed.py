"""An epoch has 76 distinct samples of 100, or every epoch has the first one's order.

This project's own loader called `set_epoch` in each worker, with the number that it found on the
program's copy of the dataset. A dataset that shuffles there got another order in each worker. One
that counts its own epochs was put back to 0 before each pass. No public report is known.
"""

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.messages import Begin, Begun
from loaderguard.loader.worker import Worker
from loaderguard.regression import (
    EPOCH,
    MISPLACED,
    PERSISTENT,
    WORKERS,
    Condition,
    Family,
    Regression,
    Sign,
    Variant,
)
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import Finish, SetDatasetEpoch, SetEpoch

SCENARIOS = [
    *Scenario(
        "dataset-is-told-and-shuffles",
        [SetDatasetEpoch(1), *EPOCH, SetDatasetEpoch(2), *EPOCH],
        dataset=Dataset(shuffles="in-set_epoch"),
    ).across(WORKERS, PERSISTENT),
    Scenario(
        "loader-is-told-and-a-stream-shuffles",
        [SetEpoch(1), *EPOCH],
        Options(num_workers=2),
        Dataset(kind="iterable", epoch_aware=True, shuffles="in-set_epoch"),
    ),
    Scenario(
        "stream-counts-its-own-epochs",
        [*EPOCH * 2],
        Options(**PERSISTENT),
        Dataset(16, "iterable", counts_epochs=True),
    ),
]


class WorkerThatReplaysSetEpoch(Worker):
    def begin(self, request: Begin) -> Begun:
        dataset = self.source.dataset
        if hasattr(dataset, "epoch"):
            dataset.set_epoch(vars(self).setdefault("epoch_at_the_fork", dataset.epoch))
        return super().begin(request)


class TellsEachCopyAgain(DataLoader):
    parts = Parts(worker=WorkerThatReplaysSetEpoch)


regression = Regression(
    name="set_epoch_replayed",
    family=Family.RESET_EPOCH,
    title="Workers call set_epoch again, so a dataset that shuffles or counts there goes wrong",
    link="",
    scenarios=SCENARIOS,
    variants=[
        Variant(TellsEachCopyAgain, name, Kind.WRONG_DATA, Finish)
        for name in ("dataset-is-told-and-shuffles[2-workers]", "stream-counts-its-own-epochs")
    ],
    signs=[Sign(*MISPLACED, Condition.HOOK_SHUFFLES), Sign(Rule.COUNT_UNDONE)],
    remedy="A worker never repeats a call of `set_epoch` that its copy of the dataset has had.",
    why_not_shown="Only this project's own loader is known to have had it.",
)
