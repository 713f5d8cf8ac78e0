"""An error in `worker_init_fn` is reported only as a worker that has died.

PyTorch called the function outside the block that sends a worker's errors to the consumer. That
the worker then died of it is inferred from the fix.
"""

import functools
import os
from collections.abc import Callable

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader
from loaderguard.loader.iterator import BatchIterator
from loaderguard.regression import EPOCH, Condition, Family, Regression, Sign, Variant
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import Step

SCENARIOS = [
    Scenario(
        "worker-init-raises",
        EPOCH,
        Options(num_workers=1, custom="worker_init_fn"),
        Dataset(8, failing_hook="callback"),
    )
]


def call_or_die(function: Callable[[int], object], worker: int) -> None:
    try:
        function(worker)
    except Exception:
        os._exit(1)


class DiesOfItsInit(DataLoader):
    def __iter__(self) -> BatchIterator:
        if self.worker_init_fn is not None:
            self.worker_init_fn = functools.partial(call_or_die, self.worker_init_fn)
        return super().__iter__()


regression = Regression(
    name="init_error_lost",
    family=Family.ERRORS,
    title="An error in worker_init_fn kills the worker, and its message is lost",
    link="https://github.com/pytorch/pytorch/pull/20150",
    scenarios=SCENARIOS,
    variants=[Variant(DiesOfItsInit, "worker-init-raises", Kind.WRONG_ERROR, Step)],
    signs=[Sign(Rule.LOST_MESSAGE, Condition.CALLBACK_RAISES)],
    remedy="A worker sends that error to the consumer as it sends one from a read.",
    why_not_shown="The releases of PyTorch that had it have not been tried.",
)
