"""The first epoch after a resume is empty.

TorchData's `StatefulDataLoader`, given a state from after a finished epoch, resumed at the end
of that epoch, so its first pass yielded nothing. A maintainer confirmed the behaviour; which
line caused it is not established.
"""

from typing import Any

from loaderguard.findings import Kind
from loaderguard.loader.dataloader import DataLoader
from loaderguard.regression import (
    MISPLACED,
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

IN_A_NEW_LOADER = [Save(), Break(), DropLoader(), Build(), Load(), Iter(), Finish()]

SCENARIOS = [
    *Scenario("after-a-whole-epoch", [Iter(), Finish(), *IN_A_NEW_LOADER]).across(
        NO_WORKERS, WORKERS
    ),
    Scenario(
        "after-a-shuffled-epoch",
        [Iter(), Finish(), *IN_A_NEW_LOADER],
        Options(num_workers=2, shuffle=True),
        Dataset(100),
    ),
    Scenario(
        "at-the-last-batch",
        [Iter(), Next(10), *IN_A_NEW_LOADER, Reset(), Finish()],
        Options(num_workers=2),
    ),
    Scenario("before-the-first-epoch", [Save(), Load(), Iter(), Finish()], Options(num_workers=2)),
]


class SavesTheOldEpoch(DataLoader):
    def state_dict(self) -> dict[str, Any]:
        self._schedule._position.finished = False
        return super().state_dict()


regression = Regression(
    name="saved_at_the_end",
    family=Family.RESUME,
    title="State saved after an epoch comes back as that epoch's end",
    link="https://github.com/meta-pytorch/data/issues/1437",
    scenarios=SCENARIOS,
    variants=[Variant(SavesTheOldEpoch, "after-a-whole-epoch[2-workers]", Kind.WRONG_DATA, Finish)],
    signs=[Sign(*MISPLACED, Condition.RESUMED, Condition.SAVED_AT_END)],
    remedy="Its state says whether the epoch's end was seen, and then resumes with the next epoch.",
    shown_on=[Shown("datasets 5.2.0", "after-a-whole-epoch[no-workers]", Kind.WRONG_DATA)],
)
