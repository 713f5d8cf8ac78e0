"""The loader uses a whole core while the model trains.

Despite the title of its fix, this is a spin and not a deadlock. Once every batch that Paddle had
asked for was waiting for the consumer, its reader thread kept looping where it should have
blocked. The bug needs an iterable dataset, workers and a full prefetch window.

The same lines decide when an epoch is over, so two related mistakes are checked too: waiting for
a worker whose stream has ended, and reading ahead with no limit.
"""

import time
from collections import deque

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.epoch import Epoch
from loaderguard.loader.messages import Request
from loaderguard.loader.worker import Channel, Worker
from loaderguard.regression import (
    NEXT_HANGS,
    NO_WORKERS,
    PERSISTENT,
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
    Fill,
    Finish,
    Iter,
    Next,
    Pause,
)

PAUSES = [Iter(), Next(), Pause(), Next(2), Pause()]

SCENARIOS = [
    *Scenario("pause-with-window-full", PAUSES, dataset=Dataset(2000)).across(
        NO_WORKERS, WORKERS, THREADS
    ),
    *Scenario("iterable-pause-with-window-full", PAUSES, dataset=Dataset(2000, "iterable")).across(
        NO_WORKERS, WORKERS, PERSISTENT
    ),
    *Scenario(
        "pause-with-everything-read",
        [Iter(), Next(), Pause(), Finish(), Pause()],
        dataset=Dataset(10),
    ).across(NO_WORKERS, WORKERS, PERSISTENT),
    *Scenario(
        "uneven-work", [Iter(), Finish()], dataset=Dataset(27, slow=(0, 13), slow_seconds=0.1)
    ).across(NO_WORKERS, {"num_workers": 3}),
    Scenario("more-workers-than-batches", [Iter(), Finish()], Options(num_workers=3), Dataset(3)),
    *Scenario(
        "iterable-workers-drain-unevenly",
        [Iter(), Next(), Fill(), Finish()],
        dataset=Dataset(46, "iterable", shares=(5, 0)),
    ).across({"num_workers": 3}, {"num_workers": 3, "worker_type": "thread"}),
    Scenario(
        "iterable-pause-after-a-worker-drains",
        [Iter(), Next(4), Pause(), Finish()],
        Options(num_workers=2),
        Dataset(60, "iterable", shares=(4,)),
    ),
    *Scenario(
        "read-ahead-is-bounded", [Iter(), Next(), Fill()], Options(batch_size=2), Dataset(5000)
    ).across(NO_WORKERS, WORKERS),
]


class PollingWorker(Worker):
    def next_request(self, channel: Channel, backlog: deque[Request]) -> Request:
        while not backlog:
            backlog.extend(channel.receive(block=False))
        return super().next_request(channel, backlog)


class Spins(DataLoader):
    parts = Parts(worker=PollingWorker)


class EpochThatKeepsWaiting(Epoch):
    def retire(self, worker: int) -> None:
        self.turns.append(worker)


class WaitsForDrainedWorker(DataLoader):
    parts = Parts(epoch=EpochThatKeepsWaiting)


class EpochThatWaitsOutATimeout(Epoch):
    def retire(self, worker: int) -> None:
        super().retire(worker)
        deadline = time.monotonic() + 4
        while not self.turns and (left := deadline - time.monotonic()) > 0:
            self.pool.collect(left)  # It takes silence for the end, and has no other sign.


class EndsOnlyByTimeout(DataLoader):
    parts = Parts(epoch=EpochThatWaitsOutATimeout)


class EpochThatAsksForEverything(Epoch):
    def start(self) -> None:
        self._prefetch = 10_000
        super().start()


class ReadsEverything(DataLoader):
    parts = Parts(epoch=EpochThatAsksForEverything)


regression = Regression(
    name="iterable_blocking",
    family=Family.FLOW_CONTROL,
    title="A spin while the consumer pauses, or a slow end when uneven workers drain",
    link="https://github.com/PaddlePaddle/Paddle/pull/40541",
    scenarios=SCENARIOS,
    variants=[
        Variant(Spins, "iterable-pause-with-window-full[2-workers]", Kind.SPIN, Pause),
        Variant(Spins, "pause-with-window-full[no-workers]", Kind.SPIN, Pause),
        Variant(
            WaitsForDrainedWorker,
            "iterable-workers-drain-unevenly[3-workers]",
            Kind.HANG,
            Finish,
        ),
        Variant(
            EndsOnlyByTimeout, "iterable-workers-drain-unevenly[3-workers]", Kind.STALL, Finish
        ),
        Variant(ReadsEverything, "read-ahead-is-bounded[no-workers]", Kind.OVERRUN, Fill),
    ],
    signs=[Sign(Rule.SPIN, Pause), Sign(*NEXT_HANGS, Rule.STALL, Condition.ITERABLE)],
    remedy="An idle worker blocks until its next request, and one whose stream has ended says so.",
    shown_on=[
        Shown(
            "paddlepaddle 3.3.1",
            "iterable-pause-with-window-full[2-workers]",
            Kind.SPIN,
            put_back=True,
        )
    ],
)
