"""A finaliser prints "can only test a child process".

A forked child has a copy of every iterator. When it collects one, PyTorch's shutdown runs in a
process that does not own the workers. The report is open, so the cause is inferred. In PyTorch it
only prints an error, but a shutdown that got further would stop the parent's workers.

A child of `os.fork()` that exits normally also runs its parent's exit hooks. One of those is
`multiprocessing`'s, which terminates every daemon process that the parent has started.
A `Process` runs no exit hooks, and joins its own children, so there a loader needs another way to
stop the workers of an unfinished epoch.
"""

import atexit
import socket

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.processes import ProcessPool
from loaderguard.regression import (
    HANGS,
    MISPLACED,
    NO_WORKERS,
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
    Fork,
    Iter,
    Next,
    Reset,
)

SCENARIOS = [
    *Scenario(
        "child-comes-and-goes", [Iter(), Next(), Fill(), Fork(), Finish()], dataset=Dataset(100)
    ).across(NO_WORKERS, WORKERS),
    Scenario(
        "child-between-epochs",
        [Iter(), Finish(), Fork(), Reset(), Finish()],
        Options(num_workers=2, persistent_workers=True),
    ),
    *Scenario(
        "child-drops-its-copy",
        [Iter(), Next(), Fill(), Fork(drops=True), Fill(), Finish()],
        dataset=Dataset(100),
    ).across(NO_WORKERS, WORKERS),
    Scenario("child-leaves-its-own-epoch", [Fork(leaves=True)], Options(num_workers=2)),
    *Scenario(
        "child-runs-the-exit-hooks",
        [Iter(), Next(), Fill(), Fork(raw=True), Fill(), Finish()],
        dataset=Dataset(100),
    ).across(NO_WORKERS, WORKERS),
]


class PoolThatAnyChildStops(ProcessPool):
    def disown(self) -> None:
        if len(self._worker_of) == 2 * len(self.workers):  # This child is not a worker.
            self.halt()
        super().disown()


class StoppedByItsChild(DataLoader):
    parts = Parts(process_pool=PoolThatAnyChildStops)


class PoolWithAnExitHook(ProcessPool):
    def start(self) -> None:
        super().start()
        self.copies = [child.wire.socket.dup() for child in self.children]
        atexit.register(self.hang_up)

    def hang_up(self) -> None:
        for copy in self.copies:
            copy.shutdown(socket.SHUT_RDWR)

    def join(self, deadline: float) -> bool:
        atexit.unregister(self.hang_up)
        for copy in getattr(self, "copies", ()):
            copy.close()
        return super().join(deadline)


class StoppedByAnyExit(DataLoader):
    parts = Parts(process_pool=PoolWithAnExitHook)


regression = Regression(
    name="child_runs_shutdown",
    family=Family.FORK_THREAD_SAFETY,
    title="A forked child runs the shutdown of its parent's loader",
    link="https://github.com/pytorch/pytorch/issues/149837",
    scenarios=SCENARIOS,
    variants=[
        Variant(StoppedByItsChild, "child-comes-and-goes[2-workers]", Kind.WRONG_ERROR, Finish),
        Variant(StoppedByAnyExit, "child-runs-the-exit-hooks[2-workers]", Kind.WRONG_ERROR, Finish),
    ],
    signs=[
        Sign(*MISPLACED, Rule.UNPROVOKED_ERROR, Rule.TRACEBACK, *HANGS, Condition.FORK),
        Sign.in_a_job(Rule.TRACEBACK, printed="can only (test|join) a child process"),
    ],
    remedy="At a fork, the child forgets the workers and closes its copies of their descriptors.",
    shown_on=[Shown("torch 2.13.0", "child-drops-its-copy[2-workers]", Kind.EXIT_NOISE)],
)
