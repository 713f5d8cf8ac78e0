"""Each epoch after a resume is as short as the first.

LitData kept the loaded state after the resumed epoch had ended, so the next epoch resumed from it
again. A state that is saved during the resumed epoch must also include the loaded offset.
"""

from collections.abc import Mapping
from typing import Any

from loaderguard.findings import Kind
from loaderguard.loader.dataloader import DataLoader
from loaderguard.loader.iterator import BatchIterator
from loaderguard.regression import (
    MISPLACED,
    NO_WORKERS,
    PERSISTENT,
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
    Build,
    DropLoader,
    Finish,
    Iter,
    Load,
    Next,
    Reset,
    Save,
)

RESUMED = [Iter(), Next(7), Save(), Break(), DropLoader(), Build(), Load(), Iter()]

SCENARIOS = [
    *Scenario(
        "epochs-after-the-tail",
        [*RESUMED, Finish(), *[Reset(), Finish()] * 2],
        dataset=Dataset(100),
    ).across(NO_WORKERS, WORKERS, PERSISTENT),
    Scenario(
        "saved-again-in-the-tail",
        [*RESUMED, Next(5), Save(), Break(), Load(), Iter(), Finish()],
        Options(num_workers=2),
        Dataset(100),
    ),
]


class KeepsItsOffset(DataLoader):
    loaded: Mapping[str, Any] | None = None

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        self.loaded = state_dict

    def __iter__(self) -> BatchIterator:
        if self.loaded is not None:
            super().load_state_dict(self.loaded)
        return super().__iter__()


regression = Regression(
    name="offset_lingers",
    family=Family.RESUME,
    title="After a resume, every later epoch holds only the tail",
    link="https://github.com/Lightning-AI/litData/issues/316",
    scenarios=SCENARIOS,
    variants=[Variant(KeepsItsOffset, "epochs-after-the-tail[2-workers]", Kind.WRONG_DATA, Finish)],
    signs=[Sign(*MISPLACED, Condition.AFTER_RESUME, Condition.NEW_EPOCH)],
    remedy="A loaded state is used up by the next `iter()`.",
    shown_on=[Shown("datasets 5.2.0", "epochs-after-the-tail[no-workers]", Kind.WRONG_DATA)],
)
