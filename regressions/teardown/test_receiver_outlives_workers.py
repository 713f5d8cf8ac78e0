"""A break at the first batch prints a traceback from a background thread.

In MXNet a thread of the consumer fetched the descriptor of each shared-memory batch from the worker
that made it. After a break the workers left while it was still asking. That cause is inferred from
the traceback.

A worker can fail at the same moment. A spawned worker runs the interpreter's whole
shutdown, and its own threads may still be sending a batch then. PyTorch's workers abort if such a
thread loses the GIL while it frees a tensor. That cause is inferred too.
"""

import threading

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.processes import Child, ProcessPool
from loaderguard.regression import (
    MIB,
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
    Collect,
    DropLoader,
    Fill,
    Hold,
    Iter,
    Next,
)

LARGE = Dataset(200, array_bytes=MIB)

SCENARIOS = [
    *Scenario(
        "break-at-the-first-batch",
        [Iter(), Next(), Break(), DropLoader(), Collect()],
        dataset=LARGE,
    ).across(NO_WORKERS, WORKERS),
    Scenario(
        "break-before-the-first-batch",
        [Iter(), Break(), DropLoader()],
        Options(num_workers=2),
        LARGE,
    ),
    Scenario(
        "break-with-spawned-workers-sending",
        [Hold(2, at="end"), Hold(3, at="end"), Iter(), Next(2), Fill(), Break()],
        Options(batch_size=1, num_workers=2, multiprocessing_context="spawn"),
        Dataset(4, array_bytes=MIB, sent_late=(2, 3)),
    ),
]


class PoolWithAReceiver(ProcessPool):
    def receive(self, child: Child) -> None:
        while True:
            child.transport._receive_slot()

    def join(self, deadline: float) -> bool:
        with self._lock:
            for child in [child for child in self.children if child.process is not None][:1]:
                child.reap(deadline)
                receiver = threading.Thread(target=self.receive, args=(child,))
                receiver.start()
                receiver.join()
        return super().join(deadline)


class AsksDeadWorkers(DataLoader):
    parts = Parts(process_pool=PoolWithAReceiver)


regression = Regression(
    name="receiver_outlives_workers",
    family=Family.TEARDOWN,
    title="A break with batches in flight prints a traceback, or aborts a worker",
    link="https://github.com/apache/mxnet/issues/13126",
    scenarios=SCENARIOS,
    variants=[
        Variant(AsksDeadWorkers, "break-at-the-first-batch[2-workers]", Kind.EXIT_NOISE, Break)
    ],
    signs=[
        Sign(Rule.TRACEBACK, Condition.WORKERS),
        Sign(Rule.TRACEBACK, Rule.NATIVE_CRASH, Condition.WORKERS, Condition.UNFINISHED),
        Sign.in_a_job(
            Rule.TRACEBACK,
            printed=r"EOFError|BrokenPipeError|Connection\w*Error|Bad file desc|handle is closed",
        ),
    ],
    remedy="The consumer's own thread receives batches, and a worker has no thread that could "
    "outlast it.",
    shown_on=[Shown("torch 2.13.0", "break-with-spawned-workers-sending", Kind.CRASH)],
)
