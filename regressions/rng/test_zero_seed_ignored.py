"""Two runs with one seed give different orders, if that seed is 0.

TorchData tested its seed for truth. Three loaders are built here, with seeds 0, 0 and 1. The first
two must agree in both their epochs, and the third must differ. A loader that takes no `seed` gets
its framework's global one, where that is promised to fix the order.
"""

from typing import Any

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader
from loaderguard.loader.schedule import Schedule
from loaderguard.regression import (
    EPOCH,
    NO_WORKERS,
    WORKERS,
    Family,
    Regression,
    Shown,
    Sign,
    Variant,
)
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import Build, DropLoader, Finish

ANEW = [DropLoader(), Build()]

SCENARIOS = Scenario(
    "seeds-0-0-and-1",
    [*EPOCH * 2, *ANEW, *EPOCH * 2, *ANEW, *EPOCH],
    Options(shuffle=True, seed=0),
    Dataset(24),
).across(NO_WORKERS, WORKERS)


class TakesZeroForNone(DataLoader):
    def _make_schedule(self, shuffle: bool, generator: Any, seed: int | None) -> Schedule:
        return super()._make_schedule(shuffle, generator, seed or None)


class HasOneSeed(DataLoader):
    def _make_schedule(self, shuffle: bool, generator: Any, seed: int | None) -> Schedule:
        return super()._make_schedule(shuffle, None, 42)


regression = Regression(
    name="zero_seed_ignored",
    family=Family.RNG,
    title="A seed of 0 is taken for no seed",
    link="https://github.com/meta-pytorch/data/pull/1098",
    scenarios=SCENARIOS,
    variants=[
        Variant(TakesZeroForNone, "seeds-0-0-and-1[no-workers]", Kind.WRONG_DATA, Finish),
        Variant(HasOneSeed, "seeds-0-0-and-1[no-workers]", Kind.WRONG_DATA, Finish),
    ],
    signs=[Sign(Rule.SEED, Rule.SEED_IGNORED)],
    remedy="It compares the seed with `None`, and derives every order from it.",
    shown_on=[
        Shown(
            "torchdata 0.6.0",
            "seeds-0-0-and-1[no-workers]",
            Kind.WRONG_DATA,
            fixed="torchdata 0.6.1",
        )
    ],
)
