"""Processing stops short, with no error.

A `next()` on something exhausted, inside a user's function, raises `StopIteration`. PySpark let it
travel up into its own loop, which took it for the end of the data; the fix raises `RuntimeError`.
A loader calls `__getitem__` in the same way. On asyncio the same exception cannot be set on a
future at all, and the loader hangs instead.
"""

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.epoch import Epoch
from loaderguard.loader.errors import Failure
from loaderguard.loader.messages import Batch
from loaderguard.regression import (
    HANGS,
    NO_WORKERS,
    WORKERS,
    Condition,
    Family,
    Regression,
    Shown,
    Sign,
    Variant,
)
from loaderguard.scenario import Dataset, Scenario
from loaderguard.steps import (
    Finish,
    Iter,
)

SCENARIOS = [
    *Scenario(
        "getitem-raises-it",
        [Iter(), Finish()],
        dataset=Dataset(failing=(9,), error="StopIteration"),
    ).across(NO_WORKERS, WORKERS),
]


class EpochThatEndsAtStopIteration(Epoch):
    def advance(self) -> Batch | Failure | None:
        outcome = super().advance()
        is_stop = isinstance(outcome, Failure) and "StopIteration" in str(outcome._errors[0])
        return None if is_stop else outcome


class TakesItForTheEnd(DataLoader):
    parts = Parts(epoch=EpochThatEndsAtStopIteration)


regression = Regression(
    name="stray_stop_iteration",
    family=Family.ERRORS,
    title="A StopIteration from the dataset passes for the end of the epoch",
    link="https://github.com/apache/spark/pull/21463",
    scenarios=SCENARIOS,
    variants=[Variant(TakesItForTheEnd, "getitem-raises-it[no-workers]", Kind.WRONG_ERROR, Finish)],
    signs=[
        Sign(Rule.LOST_ERROR, Rule.LOST_MESSAGE, *HANGS, Condition.RAISES, Condition.STOP_ITERATION)
    ],
    remedy="It turns a `StopIteration` from the dataset into a `RuntimeError`.",
    shown_on=[Shown("torch 2.13.0", "getitem-raises-it[2-workers]", Kind.WRONG_ERROR)],
)
