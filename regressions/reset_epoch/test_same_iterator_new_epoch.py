"""With persistent workers, every epoch after the first is empty.

TorchRec's pipeline knew a new epoch by a new iterator object. Persistent workers give the same
object again, so its flag for the end stayed set. Such a bug needs no fault, only options that its
authors did not try together. So each pair of options gets two plain epochs. The stream is slow to
end, as one from a network is.
"""

import itertools
from typing import Any

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.epoch import Epoch
from loaderguard.loader.errors import Failure
from loaderguard.loader.messages import Batch
from loaderguard.regression import (
    EPOCH,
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

OPTIONS: dict[str, dict[str, Any]] = {
    "persistent": {"persistent_workers": True},
    "shuffle": {"shuffle": True},
    "drop-last": {"drop_last": True},
    "prefetch-1": {"prefetch_factor": 1},
    "batches-of-1": {"batch_size": 1},
    "threads": {"worker_type": "thread"},
    "no-workers": {"num_workers": 0},
    "stream": {},
}
STREAM = Dataset(26, "iterable", ends_late=True, slow_seconds=0.5)


def two_epochs(one: str, other: str) -> Scenario:
    options = Options(**{**WORKERS, **OPTIONS[one], **OPTIONS[other]})
    return Scenario(
        f"{one}-and-{other}", [*EPOCH * 2], options, STREAM if other == "stream" else Dataset(26)
    )


NO_PAIRS = [("shuffle", "stream"), ("threads", "no-workers"), ("drop-last", "batches-of-1")]
PAIRS = [two_epochs(*pair) for pair in itertools.combinations(OPTIONS, 2) if pair not in NO_PAIRS]
SCENARIOS = [scenario for scenario in PAIRS if not scenario.contradiction()]


class EpochThatRemembersItsEnd(Epoch):
    def advance(self) -> Batch | Failure | None:
        outcome = None if vars(self.pool).get("has_ended") else super().advance()
        vars(self.pool)["has_ended"] = outcome is None
        return outcome


class KnowsAnEpochByItsWorkers(DataLoader):
    parts = Parts(epoch=EpochThatRemembersItsEnd)


regression = Regression(
    name="same_iterator_new_epoch",
    family=Family.RESET_EPOCH,
    title="With one option, or two together, a plain second epoch goes wrong",
    link="https://github.com/meta-pytorch/torchrec/issues/2327",
    scenarios=SCENARIOS,
    variants=[Variant(KnowsAnEpochByItsWorkers, "persistent-and-shuffle", Kind.WRONG_DATA, Finish)],
    signs=[Sign(Rule.SHORT_EPOCH, Condition.NEW_EPOCH, Condition.PERSISTENT)],
    remedy="Each `iter()` gives a new iterator, also on persistent workers.",
    shown_on=[Shown("paddlepaddle 3.3.1", "persistent-and-stream", Kind.HANG)],
)
