"""Epochs 0 and 1 have the same order, and the later ones lag by one.

An endless sampler drew the next epoch's order during prefetch, before the trainer had set that
epoch. A counter that moves on only at the end of an epoch lags too, after a break. So an epoch that
follows a break must also have a new order.
"""

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader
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
from loaderguard.steps import Break, Finish, Iter, Next, SetEpoch

SCENARIOS = Scenario(
    "new-order-after-a-break",
    [SetEpoch(0), Iter(), Next(6), Break(), SetEpoch(1), Iter(), Finish()],
    Options(shuffle=True),
    Dataset(100),
).across(NO_WORKERS, WORKERS)


class PrefetchesTheNextOrder(DataLoader):
    told = 0

    def set_epoch(self, epoch: int) -> None:
        super().set_epoch(self.told if self._persistent else epoch)
        self.told = epoch


class MovesOnAtTheEnd(DataLoader):
    def set_epoch(self, epoch: int) -> None:
        super().set_epoch(self.state_dict()["position"]["epoch"])


regression = Regression(
    name="order_drawn_early",
    family=Family.RESET_EPOCH,
    title="An epoch's order is drawn before its number is known",
    link="https://github.com/ultralytics/ultralytics/pull/26014",
    scenarios=SCENARIOS,
    shares=["set_epoch_misses_workers/each-epoch-has-a-new-order[2-persistent]"],
    variants=[
        Variant(
            PrefetchesTheNextOrder,
            "set_epoch_misses_workers/each-epoch-has-a-new-order[2-persistent]",
            Kind.WRONG_DATA,
            Finish,
        ),
        Variant(MovesOnAtTheEnd, "new-order-after-a-break[no-workers]", Kind.WRONG_DATA, Finish),
    ],
    signs=[Sign(Rule.RESHUFFLE), Sign(Rule.RESHUFFLE, Condition.UNFINISHED)],
    remedy="It draws an order in `iter()`, and asks for no batch of an epoch before that.",
    shown_on=[Shown("keras 3.16.0", "new-order-after-a-break[no-workers]", Kind.WRONG_DATA)],
)
