"""`it = iter(DataLoader(...))` stops working part-way.

MXNet's loader owned the pool of workers and ended it in `__del__`, but its iterator held no
reference to the loader. So a temporary loader was collected under a live iterator. The fix added
the reference. What the consumer then saw is not in the report; a stall is inferred.
"""

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader
from loaderguard.regression import (
    HANGS,
    MISPLACED,
    NO_WORKERS,
    PERSISTENT,
    THREADS,
    WORKERS,
    Condition,
    Family,
    Regression,
    Sign,
    Variant,
)
from loaderguard.scenario import Dataset, Scenario
from loaderguard.steps import (
    Collect,
    DropLoader,
    Fill,
    Finish,
    Iter,
    Next,
)

SCENARIOS = [
    *Scenario(
        "temporary-loader", [Iter(), DropLoader(), Collect(), Finish()], dataset=Dataset(101)
    ).across(NO_WORKERS, WORKERS, PERSISTENT),
    *Scenario(
        "loader-dropped-half-way",
        [Iter(), Next(2), Fill(), DropLoader(), Collect(), Fill(), Finish()],
        dataset=Dataset(101),
    ).across(WORKERS, THREADS),
]


class TakesItsPoolAlong(DataLoader):
    def __del__(self) -> None:
        self.close()


regression = Regression(
    name="iterator_outlives_loader",
    family=Family.TEARDOWN,
    title="Collecting the loader stops the workers under a live iterator",
    link="https://github.com/apache/mxnet/issues/15025",
    scenarios=SCENARIOS,
    variants=[Variant(TakesItsPoolAlong, "temporary-loader[2-workers]", Kind.WRONG_ERROR, Finish)],
    signs=[Sign(*MISPLACED, *HANGS, Rule.UNPROVOKED_ERROR, Condition.LOADER_DROPPED)],
    remedy="The iterator holds the workers too, and they stop only when their last holder goes.",
    why_not_shown="No built-in target has it, and MXNet has not been tried.",
)
