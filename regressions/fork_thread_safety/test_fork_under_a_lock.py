"""The validation loader hangs at its first batch, now and then.

The training loader had just started a helper thread, which held a library's lock. The second
loader's workers were forked at that moment, and inherited the lock with nobody to release it. So
both loaders are started before either is read.
"""

import contextlib
import threading
import weakref

from loaderguard.findings import Kind
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.epoch import Epoch
from loaderguard.loader.errors import Failure
from loaderguard.loader.messages import Batch, Fetch, Outcome
from loaderguard.loader.processes import ProcessPool
from loaderguard.loader.worker import Worker
from loaderguard.regression import HANGS, Condition, Family, Regression, Sign, Variant
from loaderguard.scenario import Options, Scenario
from loaderguard.steps import BuildSecond, Finish, Iter, Next

SCENARIOS = [
    Scenario(
        "both-start-before-either-is-read",
        [BuildSecond(), Iter(), Iter(1), Next(iterator=1), Next(), Finish(1), Finish()],
        Options(num_workers=2),
    )
]

LIBRARY_LOCK = threading.Lock()


class EpochWithAHelper(Epoch):
    """A helper thread has the lock from the start of the epoch to the first batch."""

    def start(self) -> None:
        super().start()
        is_needed = isinstance(self.pool, ProcessPool) and LIBRARY_LOCK.acquire(blocking=False)
        self.release = weakref.finalize(self, LIBRARY_LOCK.release if is_needed else bool)

    def advance(self) -> Batch | Failure | None:
        self.release()
        return super().advance()


class WorkerThatUsesTheLibrary(Worker):
    def fetch(self, request: Fetch) -> Outcome:
        with LIBRARY_LOCK if self.own_process else contextlib.nullcontext():
            return super().fetch(request)


class ForksUnderALock(DataLoader):
    parts = Parts(epoch=EpochWithAHelper, worker=WorkerThatUsesTheLibrary)


regression = Regression(
    name="fork_under_a_lock",
    family=Family.FORK_THREAD_SAFETY,
    title="A second loader forks while the first one's thread holds a lock",
    link="https://github.com/ultralytics/ultralytics/pull/26085",
    scenarios=SCENARIOS,
    variants=[Variant(ForksUnderALock, "both-start-before-either-is-read", Kind.HANG, Next)],
    signs=[Sign(*HANGS, Condition.TWO_LOADERS, Condition.WORKERS)],
    remedy="With worker processes it has no thread of its own, so none can hold a lock at a fork.",
    why_not_shown="No built-in target has it, and Ultralytics has not been tried.",
)
