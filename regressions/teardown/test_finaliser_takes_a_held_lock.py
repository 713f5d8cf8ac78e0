"""One thread deadlocks with itself, rarely.

A cache handle's finaliser took its pool's plain lock. The collector can run a finaliser on any
thread, and so on one that is inside that lock. Here an old iterator is left in a reference cycle,
and is collected inside a read of the next epoch. In a forked worker that is a copy of it. The
fuzzer also forces collections at the loader's own lines.
"""

import contextlib
import threading
from typing import Any

from loaderguard.findings import Kind
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.lifecycle import Lease
from loaderguard.loader.messages import Fetch, Outcome
from loaderguard.loader.worker import Worker
from loaderguard.regression import (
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
from loaderguard.steps import Break, Fill, Finish, Iter, Next

SCENARIOS = Scenario(
    "collected-inside-a-read",
    [Iter(), Next(), Fill(), Break(cycle=True), Iter(), Finish()],
    dataset=Dataset(120, collecting=(119,)),
).across(NO_WORKERS, WORKERS)

POOL_LOCK = threading.Lock()


class WorkerThatReadsUnderTheLock(Worker):
    def fetch(self, request: Fetch) -> Outcome:
        with contextlib.nullcontext() if self.num_workers else POOL_LOCK:
            return super().fetch(request)


class LeaseThatTakesTheLock(Lease[Any]):
    def __del__(self) -> None:
        with POOL_LOCK:
            self.is_returned = True
        super().__del__()


class LocksInItsFinaliser(DataLoader):
    parts = Parts(worker=WorkerThatReadsUnderTheLock, lease=LeaseThatTakesTheLock)


regression = Regression(
    name="finaliser_takes_a_held_lock",
    family=Family.TEARDOWN,
    title="A finaliser takes a lock that its own thread holds",
    link="https://github.com/NVIDIA/Megatron-Energon/commit/cde61d30b0",
    scenarios=SCENARIOS,
    variants=[
        Variant(LocksInItsFinaliser, "collected-inside-a-read[no-workers]", Kind.HANG, Finish)
    ],
    signs=[Sign(*HANGS, Condition.CYCLE, Condition.READ_COLLECTS)],
    remedy="A stop wakes its threads through `SimpleQueue.put`, which is safe in a finaliser.",
    why_not_shown="No built-in target has it, and Energon's cache has not been tried.",
)
