"""A loader works, until it is used in a forked child.

A child inherits a pool's data and none of its threads. In PyTorch 1.8.0 the workers crashed on such
a pool, which belonged to the framework; the fix abandons it at each fork. A loader with a pool or a
lock of its own in a global hangs in the same way. So the program uses its framework's pool before
the workers start, and their reads use it too. Then a child builds a new loader.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import ClassVar

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.messages import Fetch, Outcome
from loaderguard.loader.sources import StreamSource
from loaderguard.loader.worker import Worker
from loaderguard.regression import (
    HANGS,
    NO_WORKERS,
    WORKERS,
    Clue,
    Condition,
    Family,
    Regression,
    Sign,
    Variant,
)
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import (
    Compute,
    Fill,
    Finish,
    Fork,
    Iter,
    Next,
)

SCENARIOS = [
    Scenario(
        "workers-use-the-programs-pool",
        [Compute(), Iter(), Finish()],
        Options(num_workers=2),
        Dataset(12, native=(0, 4)),
    ),
    *Scenario(
        "child-reads-after-an-epoch",
        [Iter(), Finish(), Fill(), Fork(reads=True)],
        dataset=Dataset(18),
    ).across(NO_WORKERS, WORKERS),
    Scenario(
        "child-reads-in-mid-epoch",
        [Iter(), Next(), Fill(), Fork(reads=True), Finish()],
        Options(num_workers=2),
        Dataset(50),
    ),
]


class WorkerOnAGlobalPool(Worker):
    readers: ClassVar[ThreadPoolExecutor] = ThreadPoolExecutor(1)

    def fetch(self, request: Fetch) -> Outcome:
        if isinstance(self.source, StreamSource):  # A stream must be read on its worker's thread.
            return super().fetch(request)
        return self.readers.submit(super().fetch, request).result()


class UsesAGlobalPool(DataLoader):
    parts = Parts(worker=WorkerOnAGlobalPool)


regression = Regression(
    name="pool_dead_in_child",
    family=Family.FORK_THREAD_SAFETY,
    title="A forked child inherits a thread pool without its threads",
    link="https://github.com/pytorch/pytorch/issues/54752",
    scenarios=SCENARIOS,
    variants=[Variant(UsesAGlobalPool, "child-reads-after-an-epoch[no-workers]", Kind.HANG, Fork)],
    signs=[
        Sign(*HANGS, Fork, Condition.FORK),
        Sign(*HANGS, Rule.UNPROVOKED_ERROR, Rule.TRACEBACK, Condition.POOL_USED),
        Sign.in_a_job(*HANGS, Clue.LOCKED_WORKER),
    ],
    remedy="It keeps no pool or lock in a global, and a forked child forgets its parent's workers.",
    why_not_shown="No built-in target hangs on it on this platform.",
)
