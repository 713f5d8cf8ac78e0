"""Worker processes pile up, a few in some epochs and none in others.

MXNet's shutdown put an end marker in each worker's queue and returned. A worker in the middle of a
read then blocked on a batch that nobody would take. A held read makes that happen in each cycle,
and any count that has merely risen is watched for longer. `close()` has to free the threads and
processes by itself, so closed loaders are also kept, and never dropped.
"""

import contextlib
import multiprocessing
import socket
from typing import ClassVar

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.processes import Child, ProcessPool
from loaderguard.regression import (
    NO_WORKERS,
    PERSISTENT,
    WORKERS,
    Condition,
    Family,
    Regression,
    Shown,
    Sign,
    Variant,
)
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import Break, Census, Close, Fill, Hold, Iter, Next, SetAside

SCENARIOS = [
    Scenario(
        "break-with-a-read-in-flight",
        [Hold(9, seconds=0.05), Iter(), Next(), Fill(), Break()],
        Options(num_workers=2),
        Dataset(40, text_bytes=100_000),
        leak_check=True,
    ),
    *Scenario(
        "closed-and-kept",
        [Iter(), Next(), Close(), SetAside()],
        dataset=Dataset(400),
        leak_check=True,
    ).across(NO_WORKERS, WORKERS, PERSISTENT),
]


class PoolThatOnlyAsks(ProcessPool):
    asked: ClassVar[list[Child]] = []

    def halt(self) -> None:
        self.halted = True
        for child in self.children:
            with contextlib.suppress(OSError):
                child.wire.socket.shutdown(socket.SHUT_WR)

    def join(self, deadline: float) -> bool:
        for child in [child for child in self.children if child.process is not None]:
            child.process.join(0.05)
            if child.process.is_alive():
                multiprocessing.process._children.discard(child.process)  # type: ignore[attr-defined]
                self.children.remove(child)
                self.asked.append(child)
        return super().join(deadline)


class OnlyAsks(DataLoader):
    parts = Parts(process_pool=PoolThatOnlyAsks)


class LeavesItToTheFinaliser(DataLoader):
    def close(self) -> None:
        self._closed = True


regression = Regression(
    name="shutdown_only_asks",
    family=Family.LEAK,
    title="Shutdown asks the workers to leave, and does not see to it",
    link="https://github.com/apache/mxnet/pull/13318",
    scenarios=SCENARIOS,
    variants=[
        Variant(OnlyAsks, "break-with-a-read-in-flight", Kind.LEAK, Census),
        Variant(LeavesItToTheFinaliser, "closed-and-kept[no-workers]", Kind.LEAK, Census),
    ],
    signs=[
        Sign(Rule.CENSUS, Condition.UNFINISHED, Condition.CLOSED_AND_KEPT),
        Sign(Rule.CENSUS, Condition.UNFINISHED, Condition.SLOW_READ, Condition.WORKERS),
    ],
    remedy="It closes each worker's socket both ways, and kills one that does not leave in time.",
    shown_on=[Shown("webdataset 1.0.2", "closed-and-kept[2-workers]", Kind.LEAK)],
)
