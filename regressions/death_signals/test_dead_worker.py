"""Training hangs with no message after the OOM killer has killed a worker.

`multiprocessing.Pool` replaces a dead worker, but never reports that its task was lost, so Keras
waited for a result that could not come. A loader may raise or recover. It may not hang, or end the
epoch short. A check for a non-zero status misses a worker that ends with status 0.
"""

import contextlib

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.epoch import Epoch
from loaderguard.loader.errors import Failure, WorkerError
from loaderguard.loader.messages import Batch
from loaderguard.loader.processes import ProcessPool
from loaderguard.regression import (
    HANGS,
    MIB,
    MISPLACED,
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
    Finish,
    Hold,
    Iter,
    KillWorker,
    Next,
    Release,
    Reset,
)

LONG = Dataset(200)

SCENARIOS = [
    Scenario(
        "only-worker-killed-in-a-read",
        [Hold(9), Iter(), Next(), KillWorker(), Release(), Finish()],
        Options(num_workers=1),
        LONG,
    ),
    # There is only one worker, so that the killed worker is certain to be in mid-write.
    Scenario(
        "killed-with-a-large-batch-unsent",
        [Iter(), Next(), KillWorker(), Finish()],
        Options(2, num_workers=1),
        Dataset(60, text_bytes=MIB),
    ),
    Scenario(
        "killed-then-a-new-epoch",
        [Iter(), Next(), KillWorker(), Finish(), Reset(), Finish()],
        Options(num_workers=2, persistent_workers=True),
        LONG,
    ),
    Scenario(
        "killed-then-a-break",
        [Iter(), Next(), KillWorker(), Break(), DropLoader(), Collect()],
        Options(num_workers=2),
        Dataset(4000),
    ),
    # The worker exits with all of its batches outstanding, so the consumer has to notice.
    Scenario(
        "exits-before-its-first-batch",
        [Iter(), Finish()],
        Options(num_workers=2),
        Dataset(exiting=(4,)),
    ),
    Scenario(
        "exits-with-status-0", [Iter(), Finish()], Options(num_workers=2), Dataset(exiting=(21,))
    ),
]


class PoolThatIgnoresStatusZero(ProcessPool):
    def _exchange(self, worker: int, descriptor: int, events: int) -> bool:
        if not super()._exchange(worker, descriptor, events):
            self.children[worker].process.join()
            if self.children[worker].process.exitcode:
                return False
            self._poll.unregister(descriptor)
        return True


class WatchesOnlyForFailure(DataLoader):
    parts = Parts(process_pool=PoolThatIgnoresStatusZero)


class EpochThatEndsWithAWorker(Epoch):
    def advance(self) -> Batch | Failure | None:
        with contextlib.suppress(WorkerError):
            return super().advance()
        return None


class TakesDeathForTheEnd(DataLoader):
    parts = Parts(epoch=EpochThatEndsWithAWorker)


regression = Regression(
    name="dead_worker",
    family=Family.DEATH_SIGNALS,
    title="The consumer waits for ever for a worker that has died",
    link="https://github.com/keras-team/keras/pull/11521",
    scenarios=SCENARIOS,
    variants=[
        Variant(WatchesOnlyForFailure, "exits-with-status-0", Kind.HANG, Finish),
        Variant(TakesDeathForTheEnd, "killed-with-a-large-batch-unsent", Kind.WRONG_DATA, Finish),
    ],
    signs=[
        Sign(*HANGS, *MISPLACED, Rule.NO_RECOVERY, Condition.WORKER_DIES),
        Sign.in_a_job(*HANGS, Clue.DEAD_PRODUCER),
    ],
    remedy="It waits for replies and for each worker's end in one poll, and the next epoch gets "
    "new workers.",
    shown_on=[Shown("torch 1.0.1", "exits-with-status-0", Kind.HANG, fixed="torch 2.13.0")],
)
