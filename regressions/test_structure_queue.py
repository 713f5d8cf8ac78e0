"""After a reset, batches are stale, or pair one batch's arrays with another's strings.

Paddle sends a batch's arrays through a native queue and its structure (nesting and non-array
leaves) through a list beside it. With persistent workers a reset clears the list, but misses the
batches that have already left the queue.

PR 65724 made the list a `multiprocessing.Queue`, and PR 68708 reverted that without giving a
reason. That fix hangs at exit, joining a feeder thread that nobody reads from, and on a leaf that
cannot be pickled. That these hangs caused the revert is inferred. All three are checked.
"""

import multiprocessing
from typing import Any

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.pool import Pool
from loaderguard.loader.processes import ProcessPool
from loaderguard.loader.threads import ThreadPool
from loaderguard.loader.transport import Transport
from loaderguard.regression import (
    MISPLACED,
    NO_WORKERS,
    ONE_AHEAD,
    THREADS,
    WORKERS,
    Condition,
    Family,
    Regression,
    Shown,
    Sign,
    Variant,
)
from loaderguard.scenario import Dataset, Scenario
from loaderguard.steps import (
    Break,
    Exit,
    Fill,
    Finish,
    Hold,
    Iter,
    Next,
    Release,
    Reset,
)

ONE_PERSISTENT = {"num_workers": 1, "persistent_workers": True}
PERSISTENT_THREADS = {**THREADS, "persistent_workers": True}

# After each reset a hold or a fill decides whether the consumer or the new epoch comes first.
SCENARIOS = [
    *Scenario(
        "break-then-iterate",
        [Iter(), Next(), Fill(), Hold(0, seconds=0.05), Break(), Iter(), Finish()],
    ).across(NO_WORKERS, WORKERS, ONE_PERSISTENT, PERSISTENT_THREADS),
    *Scenario(
        "prefetch-fills-after-reset", [Iter(), Next(), Fill(), Reset(), Fill(), Finish()]
    ).across(NO_WORKERS, WORKERS, ONE_PERSISTENT),
    *Scenario(
        "new-epoch-is-slow-to-start",
        [Iter(), Next(), Fill(), Hold(0), Reset(), Next(), Release(), Finish()],
    ).across(NO_WORKERS, WORKERS, ONE_PERSISTENT),
    # The hold is long enough for a loader's timed join of its old thread to expire.
    *Scenario(
        "old-read-lands-in-new-epoch",
        [
            Hold(8, seconds=1.5),
            Iter(),
            Next(),
            Fill(),
            Break(),
            Iter(),
            Fill(),
            Next(),
            Release(),
            Fill(),
            Finish(),
        ],
    ).across(NO_WORKERS, WORKERS, ONE_AHEAD),
    *Scenario(
        "epochs-of-every-length",
        [
            *[Iter(), Fill(), Break()],  # This epoch takes no batch.
            # This one takes every batch, but stops before StopIteration.
            *[Iter(), Fill(), Next(2), Fill(), Next(), Fill(), Break()],
            *[Iter(), Finish(), Break(), Iter(), Finish()],
        ],
        dataset=Dataset(length=10),
    ).across(NO_WORKERS, WORKERS, ONE_PERSISTENT),
    *Scenario(
        "nested-batches",
        [Iter(), Next(2), Fill(), Break(), Iter(), Fill(), Finish()],
        dataset=Dataset(structure="nested"),
    ).across(NO_WORKERS, ONE_AHEAD),
    *Scenario(
        "old-batches-stay-as-they-were",
        [Iter(), Next(3, keep=True), Fill(), Break(), Iter(), Fill(), Finish(keep=True)],
        dataset=Dataset(array_bytes=100_000),
    ).across(NO_WORKERS, WORKERS, ONE_AHEAD),
    *Scenario(
        "exit-with-large-strings-unread",
        [Iter(), Next(), Fill(), Break(), Exit()],
        dataset=Dataset(text_bytes=100_000),
    ).across(NO_WORKERS, WORKERS),
    # Delivering the leaf and raising an error are both fine. It is in the last batch, so that no
    # later structure can stand in for it.
    Scenario("unpicklable-leaf", [Iter(), Finish()], dataset=Dataset(unpicklable=(39,))),
]


class UnacknowledgedReset(ProcessPool):
    def is_current(self, worker: int) -> bool:
        return True


class KeepsStaleBatches(DataLoader):
    parts = Parts(process_pool=UnacknowledgedReset)


class StructureInList(Transport):
    def __init__(self) -> None:
        self.names: list[Any] = []

    def pack(self, batch: Any) -> Any:
        self.names.append(batch["name"])
        return batch["values"]

    def unpack(self, packed: Any) -> Any:
        return {"values": packed, "name": self.names.pop(0)}


class ResetClearsOnlyTheList(ThreadPool):
    def make_transport(self) -> Transport:
        self.transport = StructureInList()
        return self.transport

    def is_current(self, worker: int) -> bool:
        return True

    def begin(self, *arguments: Any, **named: Any) -> None:
        self.transport.names.clear()
        super().begin(*arguments, **named)


class SplitsBatches(DataLoader):
    def _make_pool(self) -> Pool:
        return ResetClearsOnlyTheList(super()._make_pool().workers)


class StructureInQueue(Transport):
    def __init__(self) -> None:
        self.names: multiprocessing.Queue[Any] = multiprocessing.Queue()

    def pack(self, batch: Any) -> Any:
        self.names.put(batch["name"])
        return batch["values"]

    def discard(self, packed: Any) -> None:
        self.names.get()

    def unpack(self, packed: Any) -> Any:
        return {"values": packed, "name": self.names.get()}


class RevertedFixPool(ThreadPool):
    def make_transport(self) -> Transport:
        return StructureInQueue()


class RevertedFix(DataLoader):
    parts = Parts(thread_pool=RevertedFixPool)


regression = Regression(
    name="structure_queue",
    family=Family.RESET_EPOCH,
    title="Stale or mismatched batches after a reset, and the hangs of the reverted fix",
    link="https://github.com/PaddlePaddle/Paddle/issues/48964",
    scenarios=SCENARIOS,
    variants=[
        Variant(KeepsStaleBatches, "break-then-iterate[1-persistent]", Kind.WRONG_DATA, Finish),
        Variant(SplitsBatches, "prefetch-fills-after-reset[1-persistent]", Kind.WRONG_DATA, Finish),
        Variant(SplitsBatches, "new-epoch-is-slow-to-start[1-persistent]", Kind.WRONG_ERROR, Next),
        Variant(RevertedFix, "exit-with-large-strings-unread[no-workers]", Kind.HANG, Exit),
        Variant(RevertedFix, "unpicklable-leaf", Kind.HANG, Finish),
    ],
    signs=[
        Sign(
            *MISPLACED,
            Rule.MIXED,
            Rule.UNPROVOKED_ERROR,
            Condition.NEW_EPOCH,
            Condition.UNFINISHED,
            Condition.PERSISTENT,
        ),
        Sign(Rule.MIXED),
    ],
    remedy="A batch travels as one message, and replies are dropped until the worker "
    "acknowledges the reset.",
    shown_on=[
        Shown("paddlepaddle 3.3.1", "prefetch-fills-after-reset[1-persistent]", Kind.WRONG_DATA),
        Shown(
            "paddlepaddle 3.3.1",
            "exit-with-large-strings-unread[no-workers]",
            Kind.HANG,
            put_back=True,
        ),
        Shown("paddlepaddle 3.3.1", "unpicklable-leaf", Kind.HANG, put_back=True),
    ],
)
