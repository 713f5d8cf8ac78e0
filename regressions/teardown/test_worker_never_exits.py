"""The program freezes inside a `join` of a worker.

PyTorch's shutdown joined each worker with no deadline, so one that stayed alive blocked the
consumer for ever. Why it stayed alive was never established; the fix kills it after a timed join.
Here a worker process is stuck in a read. A thread cannot be killed, so its read is released.

An iterator in a reference cycle has the same effect. The collector may finalise its queues
first, so that the workers never get the message to stop. That cause is inferred.
"""

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.processes import ProcessPool
from loaderguard.regression import (
    HANGS,
    NO_WORKERS,
    PERSISTENT,
    WORKERS,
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
    Break,
    Collect,
    DropLoader,
    Exit,
    Fill,
    Hold,
    Iter,
    Next,
)

STUCK = [Hold(9, stuck=True), Iter(), Next(), Fill()]

SCENARIOS = [
    *Scenario("drop-with-a-worker-stuck", [*STUCK, Break(), DropLoader(), Collect()]).across(
        WORKERS, PERSISTENT
    ),
    Scenario("exit-with-a-worker-stuck", [*STUCK, Exit()], Options(num_workers=2)),
    *Scenario(
        "collected-from-a-cycle",
        [Iter(), Next(), Fill(), Break(cycle=True), DropLoader(), Collect()],
        dataset=Dataset(400),
        needs_background=True,
    ).across(NO_WORKERS, WORKERS),
]


class PoolWithNoDeadline(ProcessPool):
    def join(self, deadline: float) -> bool:
        with self._lock:
            for child in self.children:
                if child.process is not None:
                    child.process.join()
        return super().join(deadline)


class JoinsForEver(DataLoader):
    parts = Parts(process_pool=PoolWithNoDeadline)


regression = Regression(
    name="worker_never_exits",
    family=Family.TEARDOWN,
    title="Shutdown waits without limit for a worker that stays alive",
    link="https://github.com/pytorch/pytorch/issues/39570",
    scenarios=SCENARIOS,
    variants=[
        Variant(JoinsForEver, "drop-with-a-worker-stuck[2-workers]", Kind.HANG, Break),
        Variant(JoinsForEver, "exit-with-a-worker-stuck", Kind.HANG, Exit),
    ],
    signs=[
        Sign(*HANGS, Rule.STALL, Condition.WORKERS, Condition.WORKER_STUCK),
        Sign(*HANGS, Rule.STALL, Condition.CYCLE),
        Sign.in_a_job(*HANGS, Clue.AT_EXIT),
    ],
    remedy="Each worker gets a bounded time at shutdown, and is then killed.",
    shown_on=[
        Shown("torch 1.0.1", "drop-with-a-worker-stuck[2-workers]", Kind.HANG, fixed="torch 2.13.0")
    ],
)
