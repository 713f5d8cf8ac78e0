"""A pickling error is printed, and the loader hangs.

A dataset raised a `SafetensorError`, which could not be pickled, in a PyTorch worker. The report
of the failure was itself lost on the way, so the consumer went on waiting. That last step is the
reporter's account, and so inferred. PyTorch sends the exception's text and its class, so it takes a
class that pickle cannot find. Other loaders send the instance. Any error passes here, with or
without the message.
"""

import pickle
import traceback

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.messages import Reply, Request
from loaderguard.loader.transport import Transport
from loaderguard.loader.worker import Channel, Worker
from loaderguard.regression import (
    HANGS,
    THREADS,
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
    Finish,
    Iter,
)

SCENARIOS = [
    *Scenario(
        "exception-holds-a-lock",
        [Iter(), Finish()],
        dataset=Dataset(failing=(9,), error="unpicklable"),
    ).across(WORKERS, THREADS),
    Scenario(
        "class-is-local",
        [Iter(), Finish()],
        Options(num_workers=2),
        Dataset(failing=(39,), error="local-class"),
    ),
]


class Feeder:
    """As the thread of a `multiprocessing.Queue` does, it prints what it cannot pickle."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def receive(self, *, block: bool) -> list[Request]:
        return self._channel.receive(block=block)

    def send(self, reply: Reply) -> None:
        try:
            pickle.dumps(getattr(reply, "_errors", None))
        except (TypeError, AttributeError, pickle.PicklingError):
            traceback.print_exc()
        else:
            self._channel.send(reply)


class WorkerThatPicklesErrorsUnchecked(Worker):
    def serve(self, channel: Channel, transport: Transport) -> None:
        super().serve(Feeder(channel) if self.own_process else channel, transport)


class LosesUnpicklableErrors(DataLoader):
    parts = Parts(worker=WorkerThatPicklesErrorsUnchecked)


regression = Regression(
    name="unpicklable_exception",
    family=Family.ERRORS,
    title="An exception that cannot be pickled hangs the loader",
    link="https://github.com/safetensors/safetensors/issues/492",
    scenarios=SCENARIOS,
    variants=[Variant(LosesUnpicklableErrors, "class-is-local", Kind.HANG, Finish)],
    signs=[Sign(*HANGS, Rule.LOST_ERROR, Condition.RAISES, Condition.UNPICKLABLE_ERROR)],
    remedy="The worker pickles the exception itself, and sends its text if that fails.",
    shown_on=[Shown("torch 2.13.0", "class-is-local", Kind.HANG)],
)
