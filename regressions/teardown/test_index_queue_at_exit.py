"""The traceback prints, and the process never ends.

PyTorch sent each batch's indices through a `multiprocessing.Queue`. At exit that queue's feeder
thread is joined before the iterator's finaliser has run. With a list of indices too long for the
pipe, the thread is still writing to a worker that will not read again. The fix stopped joining it.
That the pipe's size is the threshold is inferred.
"""

import os
import pickle

from loaderguard.findings import Kind
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.messages import Request
from loaderguard.loader.processes import ProcessPool
from loaderguard.regression import (
    HANGS,
    Clue,
    Condition,
    Family,
    Regression,
    Shown,
    Sign,
    Variant,
)
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import (
    Exit,
    Fill,
    Hold,
    Iter,
    Next,
)

BATCH = 40_000
# The worker stays in its second batch, so the request for the third is never read.
REQUEST_UNREAD = [Hold(BATCH), Iter(), Next(), Fill()]

SCENARIOS = [
    Scenario(
        "raise-with-an-order-unread",
        [*REQUEST_UNREAD, Exit("raise")],
        Options(BATCH, num_workers=1),
        Dataset(4 * BATCH),
    ),
]


class PoolThatFlushesRequests(ProcessPool):
    last_request: Request | None = None

    def send(self, worker: int, request: Request) -> None:
        self.last_request = request
        super().send(worker, request)

    def halt(self) -> None:
        super().halt()
        unread, feeder = os.pipe()
        os.write(feeder, pickle.dumps(self.last_request))
        os.close(unread)
        os.close(feeder)


class JoinsItsFeeder(DataLoader):
    parts = Parts(process_pool=PoolThatFlushesRequests)


regression = Regression(
    name="index_queue_at_exit",
    family=Family.TEARDOWN,
    title="Exit hangs when a batch's indices do not fit in a pipe",
    link="https://github.com/pytorch/pytorch/issues/48666",
    scenarios=SCENARIOS,
    variants=[Variant(JoinsItsFeeder, "raise-with-an-order-unread", Kind.HANG, Exit)],
    signs=[
        Sign(*HANGS, Exit, Condition.WORKERS, Condition.LARGE),
        Sign.in_a_job(*HANGS, Clue.UNFLUSHED_QUEUE),
    ],
    remedy="It sends requests on a non-blocking socket, so there is no feeder thread to wait for.",
    shown_on=[Shown("torch 1.7.0", "raise-with-an-order-unread", Kind.HANG, fixed="torch 2.13.0")],
)
