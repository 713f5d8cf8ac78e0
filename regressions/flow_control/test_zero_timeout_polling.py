"""An idle loader takes a sixth of a core for each worker.

Nequix's workers and its parent both looped on a `get` with a timeout of zero. The figure and the
account are those of a change that is not merged, so the cause is inferred. Besides a full
prefetch, a loader is idle before its first batch, after a break, and between epochs.
"""

import os
from collections import deque

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.messages import Request
from loaderguard.loader.threads import ThreadPool
from loaderguard.loader.worker import Channel, Worker
from loaderguard.regression import (
    NO_WORKERS,
    PERSISTENT,
    THREADS,
    WORKERS,
    Family,
    Regression,
    Sign,
    Variant,
)
from loaderguard.scenario import Dataset, Scenario
from loaderguard.steps import (
    Break,
    Hold,
    Iter,
    Next,
    Pause,
)

SCENARIOS = [
    *Scenario(
        "idle-before-the-first-batch", [Pause(0.2), Iter(), Pause(0.2)], dataset=Dataset(400)
    ).across(WORKERS),
    *Scenario(
        "idle-after-a-break", [Iter(), Next(), Break(), Pause(0.2)], dataset=Dataset(400)
    ).across(NO_WORKERS, WORKERS, PERSISTENT),
    *Scenario("consumer-waits-for-the-first-batch", [Hold(0, seconds=0.4), Iter(), Next()]).across(
        WORKERS, THREADS
    ),
]


class YieldingPollingWorker(Worker):
    def next_request(self, channel: Channel, backlog: deque[Request]) -> Request:
        while not backlog:
            os.sched_yield()
            backlog.extend(channel.receive(block=False))
        return super().next_request(channel, backlog)


class WorkersPoll(DataLoader):
    parts = Parts(worker=YieldingPollingWorker)


class PoolThatNeverWaits(ThreadPool):
    def collect(self, timeout: float | None) -> None:
        super().collect(0)


class ConsumerPolls(DataLoader):
    parts = Parts(thread_pool=PoolThatNeverWaits)


regression = Regression(
    name="zero_timeout_polling",
    family=Family.FLOW_CONTROL,
    title="Workers and consumer poll their queues without waiting",
    link="https://github.com/atomicarchitects/nequix/pull/42",
    scenarios=SCENARIOS,
    variants=[
        Variant(WorkersPoll, "idle-after-a-break[2-persistent]", Kind.SPIN, Pause),
        Variant(ConsumerPolls, "consumer-waits-for-the-first-batch[2-thread]", Kind.SPIN, Next),
    ],
    signs=[Sign(Rule.SPIN)],
    remedy="Workers and consumer block on their channels with no timeout, and a stop wakes them.",
    why_not_shown="The report is of one application's code, and no built-in target has it.",
)
