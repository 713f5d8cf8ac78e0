"""A run that was saved at an epoch's last batch trains on that epoch again.

Lightning's checkpoint held the number of the epoch that had just ended, and a resume started that
epoch anew. A loader can do the same by itself: this project's own started another pass when it
found nothing left of the saved one, though the program had just named the finished epoch.

The loop here is the usual one, which goes on from the saved epoch's number. A refusal is a pass.
"""

from typing import Any

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader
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
from loaderguard.scenario import Options, Scenario
from loaderguard.steps import Break, Build, DropLoader, Finish, Iter, Load, Next, Save, SetEpoch

SAVE = [SetEpoch(0), Iter(), Next(10), Save(), Finish(), Break()]
RESUME = [DropLoader(), Build(), Load(), SetEpoch(0), *EPOCH, SetEpoch(1), *EPOCH]

SCENARIOS = Scenario(
    "loop-goes-on-from-the-saved-epoch", [*SAVE, *RESUME], Options(shuffle=True)
).across(NO_WORKERS, WORKERS)


class WrapsItsPosition(DataLoader):
    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict()
        state["position"]["taken"] %= max(1, len(self))
        return state


regression = Regression(
    name="finished_epoch_repeated",
    family=Family.RESUME,
    title="A state saved at the last batch resumes with the whole epoch again",
    link="https://github.com/Lightning-AI/pytorch-lightning/issues/850",
    scenarios=SCENARIOS,
    variants=[
        Variant(
            WrapsItsPosition,
            "loop-goes-on-from-the-saved-epoch[no-workers]",
            Kind.WRONG_DATA,
            Finish,
        )
    ],
    signs=[Sign(Rule.EPOCH_REPEATED)],
    remedy="Its state keeps the full count of batches, so the saved epoch resumes with none.",
    shown_on=[
        Shown("accelerate 1.16.0", "loop-goes-on-from-the-saved-epoch[no-workers]", Kind.WRONG_DATA)
    ],
)
