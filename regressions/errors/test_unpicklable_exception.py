"""A pickling error is printed, and the loader hangs.

A dataset raised a `SafetensorError`, which could not be pickled, in a PyTorch worker. The report
of the failure was itself lost on the way, so the consumer went on waiting. That last step is the
reporter's account, and so inferred. Any error passes here, with or without the message.
"""

import pickle
import threading

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.errors import Failure
from loaderguard.loader.messages import Fetch, Outcome
from loaderguard.loader.worker import Worker
from loaderguard.regression import (
    HANGS,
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
    Finish,
    Iter,
)

SCENARIOS = [
    *Scenario(
        "exception-holds-a-lock",
        [Iter(), Finish()],
        dataset=Dataset(failing=(9,), error="unpicklable"),
    ).across(WORKERS, THREADS),
]


class WorkerThatPicklesErrorsUnchecked(Worker):
    def fetch(self, request: Fetch) -> Outcome:
        outcome = super().fetch(request)
        if self.own_process and isinstance(outcome, Failure):
            try:
                pickle.dumps(outcome._errors)
            except TypeError:
                threading.Event().wait()  # This has the effect of a feeder thread dropping it.
        return outcome


class LosesUnpicklableErrors(DataLoader):
    parts = Parts(worker=WorkerThatPicklesErrorsUnchecked)


regression = Regression(
    name="unpicklable_exception",
    family=Family.ERRORS,
    title="An exception that cannot be pickled hangs the loader",
    link="https://github.com/safetensors/safetensors/issues/492",
    scenarios=SCENARIOS,
    variants=[
        Variant(LosesUnpicklableErrors, "exception-holds-a-lock[2-workers]", Kind.HANG, Finish)
    ],
    signs=[Sign(*HANGS, Rule.LOST_ERROR, Condition.RAISES, Condition.UNPICKLABLE_ERROR)],
    remedy="The worker pickles the exception itself, and sends its text if that fails.",
)
