"""A finaliser prints "cannot join current thread".

Lhotse's producer thread held the last reference to its owner. When the thread let go, the owner's
finaliser ran on that thread, and joined it. This is inferred from the change's title and diff. Here
the consumer drops everything while a read is held, so that the reader is the last to let go.
"""

import weakref
from typing import Any

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.lifecycle import Lease
from loaderguard.loader.messages import Fetch, Outcome
from loaderguard.loader.threads import ThreadPool
from loaderguard.loader.worker import Worker
from loaderguard.regression import NO_WORKERS, THREADS, Condition, Family, Regression, Sign, Variant
from loaderguard.scenario import Dataset, Scenario
from loaderguard.steps import Break, DropLoader, Fill, Hold, Iter, Next, Release, SupervisorStep

SCENARIOS = Scenario(
    "reader-lets-go-last",
    [Hold(7), Iter(), Next(), Fill(), Break(), DropLoader(), Release(), Fill()],
    dataset=Dataset(12),
).across(NO_WORKERS, THREADS)


class LeaseThatWorkersCanReach(Lease[Any]):
    def __init__(self, part: Any) -> None:
        super().__init__(part)
        for worker in part.workers if isinstance(part, ThreadPool) else ():
            vars(worker)["owner"] = weakref.ref(self)


class WorkerThatHoldsItsOwner(Worker):
    def fetch(self, request: Fetch) -> Outcome:
        _owner = vars(self).get("owner", bool)()
        return super().fetch(request)


class PoolThatJoinsAnyThread(ThreadPool):
    def join(self, deadline: float) -> bool:
        for thread in self.threads:
            thread.join(self.grace)
        return super().join(deadline)


class JoinsItself(DataLoader):
    parts = Parts(
        lease=LeaseThatWorkersCanReach,
        worker=WorkerThatHoldsItsOwner,
        thread_pool=PoolThatJoinsAnyThread,
    )


regression = Regression(
    name="finaliser_joins_itself",
    family=Family.TEARDOWN,
    title="The finaliser runs on the thread that it joins",
    link="https://github.com/lhotse-speech/lhotse/pull/1487",
    scenarios=SCENARIOS,
    variants=[
        Variant(JoinsItself, "reader-lets-go-last[no-workers]", Kind.EXIT_NOISE, SupervisorStep)
    ],
    signs=[Sign(Rule.TRACEBACK, Fill, Release, Break, Condition.UNFINISHED)],
    remedy="No worker refers to its owner, and a stop on a worker's own thread does not join.",
    why_not_shown="TorchData's nodes show it only when the collector happens to run there.",
)
