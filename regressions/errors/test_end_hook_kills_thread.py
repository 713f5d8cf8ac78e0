"""Training hangs at the end of an epoch, after a traceback from a thread.

Keras called the dataset's `on_epoch_end` on its background thread. An error there ended the thread,
and nobody told the consumer. The error may arrive as late as the end of the next epoch.
"""

import functools
import threading
from collections.abc import Callable

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader
from loaderguard.loader.iterator import BatchIterator
from loaderguard.regression import (
    EPOCH,
    HANGS,
    NO_WORKERS,
    WORKERS,
    Condition,
    Family,
    Regression,
    Sign,
    Variant,
)
from loaderguard.scenario import Dataset, Scenario
from loaderguard.steps import Finish

SCENARIOS = [
    *Scenario(
        "end-hook-raises",
        [*EPOCH * 2],
        dataset=Dataset(12, hooks=True, failing_hook="on_epoch_end"),
    ).across(NO_WORKERS, WORKERS),
    *Scenario(
        "begin-hook-raises",
        [*EPOCH * 2],
        dataset=Dataset(12, hooks=True, failing_hook="on_epoch_begin"),
    ).across(NO_WORKERS, WORKERS),
]


def on_a_thread(hook: Callable[[], object]) -> None:
    thread = threading.Thread(target=hook)
    thread.start()
    thread.join()


class EndsOnAThread(DataLoader):
    def __iter__(self) -> BatchIterator:
        iterator = super().__iter__()
        iterator.on_end = iterator.on_end and functools.partial(on_a_thread, iterator.on_end)
        return iterator


regression = Regression(
    name="end_hook_kills_thread",
    family=Family.ERRORS,
    title="An error in the dataset's epoch hook never reaches the consumer",
    link="https://github.com/keras-team/keras/issues/12704",
    scenarios=SCENARIOS,
    variants=[Variant(EndsOnAThread, "end-hook-raises[no-workers]", Kind.WRONG_ERROR, Finish)],
    signs=[Sign(*HANGS, Rule.LOST_ERROR, Condition.HOOK_RAISES)],
    remedy="It calls the hooks on the consumer's own thread.",
    why_not_shown="No built-in target has it, and Keras 2.2 has not been tried.",
)
