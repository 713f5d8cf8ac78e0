"""Validation overwrites the training data.

Keras handed its dataset to the workers through a global, and a second enqueuer would replace the
first one's. The fix gives each its own entry. The two datasets here have different samples. The
loaders are read in turn, and each has to go on when the other is closed or dropped.
"""

from typing import Any, ClassVar

from loaderguard.findings import Kind, Rule
from loaderguard.loader import lifecycle
from loaderguard.loader.dataloader import DataLoader
from loaderguard.loader.sources import MapSource, Source
from loaderguard.regression import (
    HANGS,
    MISPLACED,
    NO_WORKERS,
    PERSISTENT,
    WORKERS,
    Condition,
    Family,
    Regression,
    Sign,
    Variant,
)
from loaderguard.scenario import Scenario
from loaderguard.steps import (
    Break,
    BuildSecond,
    CloseSecond,
    Collect,
    DropLoader,
    DropSecond,
    Finish,
    Iter,
    Next,
    Reset,
    Step,
)

IN_TURN = [Iter(), Next(2), BuildSecond(), Iter(1), Next(iterator=1), Next(), Next(iterator=1)]

SCENARIOS = [
    *Scenario(
        "validation-in-mid-epoch",
        [*IN_TURN, Finish(1), Break(1), DropSecond(), Collect(), Finish(), Reset(), Finish()],
    ).across(NO_WORKERS, WORKERS, PERSISTENT),
    *Scenario(
        "first-goes-and-second-goes-on", [*IN_TURN, Break(), DropLoader(), Collect(), Finish(1)]
    ).across(NO_WORKERS, WORKERS),
    *Scenario("second-is-closed", [*IN_TURN, CloseSecond(), Finish()]).across(NO_WORKERS, WORKERS),
]


class SourceInAGlobal(MapSource):
    latest: ClassVar[Any] = None

    def fetch(self, indices: Any) -> Any:
        self.dataset = SourceInAGlobal.latest
        return super().fetch(indices)


class KeepsItsDatasetInAGlobal(DataLoader):
    def _make_source(self) -> Source:
        if self._is_stream or self.num_workers:
            return super()._make_source()
        SourceInAGlobal.latest = self.dataset
        return SourceInAGlobal(self.dataset, self.collate_fn)


class ClosesEveryLoader(DataLoader):
    def close(self) -> None:
        super().close()
        lifecycle._stop_everything()


regression = Regression(
    name="one_global_for_two_loaders",
    family=Family.FORK_THREAD_SAFETY,
    title="Two loaders share a global, and one takes over the other",
    link="https://github.com/keras-team/keras/pull/8052",
    scenarios=SCENARIOS,
    variants=[
        Variant(
            KeepsItsDatasetInAGlobal, "validation-in-mid-epoch[no-workers]", Kind.WRONG_DATA, Step
        ),
        Variant(ClosesEveryLoader, "second-is-closed[2-workers]", Kind.WRONG_ERROR, Finish),
    ],
    signs=[Sign(Rule.FOREIGN, *MISPLACED, Rule.UNPROVOKED_ERROR, *HANGS, Condition.TWO_LOADERS)],
    remedy="Each worker is given its own source, and a loader stops only the pools that it made.",
    why_not_shown="No built-in target has it, and Keras 2.0 has not been tried.",
)
