"""Training stops after its first epoch.

Keras ran `on_epoch_end` only when its iterator was asked past the last batch, and the trainer
stopped exactly at the last. The loader's own restart hung on that hook too. So a fixed number of
steps is tested, and also the hooks themselves: each comes once an epoch, and the end comes only
when every sample has been read. A loader that calls neither hook is not held to them.
"""

from collections.abc import Callable

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader
from loaderguard.loader.iterator import BatchIterator
from loaderguard.regression import (
    EPOCH,
    NO_WORKERS,
    PERSISTENT,
    WORKERS,
    Family,
    Regression,
    Shown,
    Sign,
    Variant,
)
from loaderguard.scenario import Dataset, Scenario
from loaderguard.steps import Finish, Hold

SCENARIOS = Scenario(
    "hooks-over-four-epochs", [Hold(19), *EPOCH * 4], dataset=Dataset(20, hooks=True)
).across(NO_WORKERS, WORKERS, PERSISTENT)


class HooksComeWithNewWorkers(DataLoader):
    def _hook(self, name: str) -> Callable[[], object] | None:
        return None if self._persistent else super()._hook(name)


class EndsAgainAtTheNextStart(DataLoader):
    has_run = False

    def __iter__(self) -> BatchIterator:
        if self.has_run and (end := self._hook("on_epoch_end")):
            end()
        self.has_run = True
        return super().__iter__()


regression = Regression(
    name="end_hook_skipped",
    family=Family.RESET_EPOCH,
    title="The dataset's epoch hooks are skipped, repeated or out of place",
    link="https://github.com/keras-team/keras/issues/20425",
    scenarios=SCENARIOS,
    shares=[
        "every_other_epoch_empty/a-fixed-number-of-steps[2-workers]",
        "every_other_epoch_empty/four-whole-epochs[2-workers]",
    ],
    variants=[
        Variant(
            HooksComeWithNewWorkers, "hooks-over-four-epochs[2-persistent]", Kind.WRONG_DATA, Finish
        ),
        Variant(
            EndsAgainAtTheNextStart, "hooks-over-four-epochs[no-workers]", Kind.WRONG_DATA, Finish
        ),
    ],
    signs=[Sign(Rule.HOOKS)],
    remedy="`iter()` restarts the workers by itself, and each hook is called in one place.",
    shown_on=[
        Shown("keras 3.6.0", "every_other_epoch_empty/four-whole-epochs[2-workers]", Kind.HANG)
    ],
)
