"""`stop()` never returns, if it is called just as the data runs out.

Petastorm stopped its feeder by setting the number of passes left to zero. A feeder that was ending
a pass then took that to -1, and its test for zero never held again. Any stop that shares a variable
with the loop's own end can be lost so. The stop therefore comes during the very last read.
"""

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.messages import Batch, Begin, Begun, Fetch, Outcome
from loaderguard.loader.threads import ThreadPool
from loaderguard.loader.transport import Transport
from loaderguard.loader.worker import Channel, Worker
from loaderguard.regression import (
    HANGS,
    NO_WORKERS,
    WORKERS,
    Condition,
    Family,
    Regression,
    Shown,
    Sign,
    Variant,
)
from loaderguard.scenario import Dataset, Scenario
from loaderguard.steps import Break, Close, DropLoader, Fill, Hold, Iter, Next

SCENARIOS = Scenario(
    "stop-during-the-last-read",
    [Hold(7, at="end"), Iter(), Next(), Fill(), Break(), DropLoader()],
    dataset=Dataset(8),
).across(NO_WORKERS, WORKERS)


class WorkerThatCountsPasses(Worker):
    passes_left = 1

    def serve(self, channel: Channel, transport: Transport) -> None:
        while self.passes_left != 0:
            super().serve(channel, transport)
            if self.own_process:
                return

    def fetch(self, request: Fetch) -> Outcome:
        has_passes_left = self.passes_left > 0
        outcome = super().fetch(request)
        if has_passes_left and isinstance(outcome, Batch) and self._was_the_last(request):
            self.passes_left -= 1
        return outcome

    def begin(self, request: Begin) -> Begun:
        self.passes_left = self.passes_left and 2  # One is left for the wait after the pass.
        return super().begin(request)

    def _was_the_last(self, request: Fetch) -> bool:
        return request.indices is not None and len(self.source.dataset) - 1 in request.indices


class PoolThatZeroesTheCount(ThreadPool):
    def halt(self) -> None:
        for worker in self.workers:
            vars(worker)["passes_left"] = 0
        super().halt()


class CountsDownToStop(DataLoader):
    parts = Parts(worker=WorkerThatCountsPasses, thread_pool=PoolThatZeroesTheCount)


regression = Regression(
    name="stop_by_countdown",
    family=Family.TEARDOWN,
    title="A stop that comes during the last read is counted away",
    link="https://github.com/uber/petastorm/commit/52c238a9f9",
    scenarios=SCENARIOS,
    variants=[
        Variant(CountsDownToStop, "stop-during-the-last-read[no-workers]", Kind.STALL, Break)
    ],
    signs=[Sign(*HANGS, Rule.STALL, Break, Close, DropLoader, Condition.UNFINISHED)],
    remedy="A stop closes the worker's channel, which nothing else opens or counts.",
    shown_on=[
        Shown(
            "petastorm 0.4.2",
            "stop-during-the-last-read[no-workers]",
            Kind.HANG,
            fixed="petastorm 0.4.3",
        )
    ],
)
