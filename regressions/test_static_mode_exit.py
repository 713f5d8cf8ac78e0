"""A traceback at exit after a break, though the exit status is 0.

With no workers Paddle still prefetches on a thread. After a break the program ends, an exit hook
leaves dynamic-graph mode, and the thread's transform, which needs that mode, raises. A finished
epoch is clean. Paddle 3.3.1 has the same order of hooks, but keeps the mode for each thread.

Timing alone rarely shows this, so the read is held at a gate until the hooks are running.
On Paddle the transform is the real `paddle.to_tensor`. Other targets get a stand-in mode, which a
hook registered before the loader is built turns off.
"""

import threading
from typing import Any

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.errors import Failure
from loaderguard.loader.lifecycle import Lease
from loaderguard.loader.messages import Fetch, Outcome
from loaderguard.loader.threads import ThreadPool
from loaderguard.loader.worker import Worker
from loaderguard.regression import (
    NO_WORKERS,
    THREADS,
    WORKERS,
    Clue,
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
    Collect,
    DropLoader,
    Exit,
    Fill,
    Finish,
    Hold,
    Iter,
    Next,
)

NEEDS_MODE = Dataset(length=200, needs_mode=True)
# There are two holds, because a loader that looks one batch ahead needs the first released.
IN_FLIGHT = [Hold(4), Hold(8), Iter(), Next(), Fill()]
BETWEEN_BATCHES = [Hold(7, at="end"), Iter(), Next(), Fill()]

SCENARIOS = [
    *Scenario("break-then-exit", [*IN_FLIGHT, Break(), Exit()], dataset=NEEDS_MODE).across(
        NO_WORKERS, WORKERS, THREADS
    ),
    *Scenario("exit-with-iterator-kept", [*IN_FLIGHT, Exit()], dataset=NEEDS_MODE).across(
        NO_WORKERS, WORKERS
    ),
    Scenario("raise-with-iterator-kept", [*IN_FLIGHT, Exit("raise")], dataset=NEEDS_MODE),
    *Scenario(
        "drop-everything-then-exit",
        [*BETWEEN_BATCHES, Break(), DropLoader(), Collect(), Exit("sys.exit")],
        dataset=NEEDS_MODE,
    ).across(NO_WORKERS, WORKERS),
    Scenario("finish-then-exit", [Iter(), Finish(), Exit()], dataset=Dataset(needs_mode=True)),
]


class LeaseThatNeverStopsThreads(Lease[Any]):
    def __init__(self, part: Any) -> None:
        self.part = part
        if not isinstance(part, ThreadPool):
            super().__init__(part)


class WorkerThatDiesOfLateErrors(Worker):
    def fetch(self, request: Fetch) -> Outcome:
        outcome = super().fetch(request)
        if isinstance(outcome, Failure) and not threading.main_thread().is_alive():
            raise outcome.take()
        return outcome


class RunsIntoExitHooks(DataLoader):
    parts = Parts(lease=LeaseThatNeverStopsThreads, worker=WorkerThatDiesOfLateErrors)


class RunsIntoExitHooksQuietly(DataLoader):
    parts = Parts(lease=LeaseThatNeverStopsThreads)


regression = Regression(
    name="static_mode_exit",
    family=Family.TEARDOWN,
    title="A prefetch thread's transform fails at exit, after a hook has left its mode",
    link="https://github.com/PaddlePaddle/Paddle/issues/46774",
    scenarios=SCENARIOS,
    variants=[
        Variant(RunsIntoExitHooks, "break-then-exit[no-workers]", Kind.EXIT_NOISE, Exit),
        Variant(RunsIntoExitHooks, "exit-with-iterator-kept[no-workers]", Kind.EXIT_NOISE, Exit),
        Variant(
            RunsIntoExitHooksQuietly,
            "drop-everything-then-exit[no-workers]",
            Kind.EXIT_NOISE,
            Exit,
        ),
    ],
    signs=[
        Sign(Rule.TRACEBACK, Rule.NATIVE_CRASH, Rule.LATE_TRANSFORM, Condition.NEEDS_MODE),
        Sign.in_a_job(
            Rule.TRACEBACK,
            Rule.NATIVE_CRASH,
            printed=r"(?i)static.(graph|mode)|dynamic.(graph|mode)|dygraph|_static\b",
        ),
        Sign.in_a_job(Rule.TRACEBACK, Clue.LATE_READ),
    ],
    remedy="It stops and joins its threads before the program's first exit hook runs.",
    shown_on=[
        Shown("paddlepaddle 3.3.1", "break-then-exit[no-workers]", Kind.EXIT_NOISE, put_back=True)
    ],
)
