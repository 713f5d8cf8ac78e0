"""The program ends with "terminate called without an active exception".

The interpreter ends a daemon thread when that next asks for the GIL, by unwinding its stack. In
PyTorch the thread asks from a C++ destructor, which may not be unwound. So a loader has to join its
threads before the exit. The read is in PyTorch if the target has loaded it, or else in numpy.
"""

import ctypes
from typing import Any

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.lifecycle import Lease
from loaderguard.loader.messages import Fetch, Outcome
from loaderguard.loader.threads import ThreadPool
from loaderguard.loader.worker import Worker
from loaderguard.regression import NO_WORKERS, WORKERS, Family, Regression, Shown, Sign, Variant
from loaderguard.scenario import Dataset, Scenario
from loaderguard.steps import Exit, Fill, Hold, Iter, Next, Release

SCENARIOS = Scenario(
    "exit-during-a-native-read",
    [Hold(4), Iter(), Next(), Fill(), Release(), Exit()],
    dataset=Dataset(native=(4,), slow_seconds=0.5),
    needs_background=True,
).across(NO_WORKERS, WORKERS)


class LeaseThatLeavesThreads(Lease[Any]):
    def __init__(self, part: Any) -> None:
        self.part = part
        if not isinstance(part, ThreadPool):
            super().__init__(part)

    def __del__(self) -> None:
        self.part.halt()
        self.close()


class WorkerThatMayNotBeUnwound(Worker):
    """As under a C++ destructor, the process aborts if the thread is ended inside a read."""

    def fetch(self, request: Fetch) -> Outcome:
        libc, key = ctypes.PyDLL(None), ctypes.c_uint()
        libc.pthread_key_create(ctypes.byref(key), libc.abort)
        libc.pthread_setspecific(key, 1)
        outcome = super().fetch(request)
        libc.pthread_key_delete(key)
        return outcome


class LeavesItsThreadRunning(DataLoader):
    parts = Parts(lease=LeaseThatLeavesThreads, worker=WorkerThatMayNotBeUnwound)


regression = Regression(
    name="native_thread_at_exit",
    family=Family.TEARDOWN,
    title="A daemon thread is inside native code at exit, and the program aborts",
    link="https://github.com/pytorch/pytorch/issues/38228",
    scenarios=SCENARIOS,
    variants=[
        Variant(LeavesItsThreadRunning, "exit-during-a-native-read[no-workers]", Kind.CRASH, Exit)
    ],
    signs=[Sign(Rule.EXIT_STATUS, Exit)],
    remedy="It joins its threads before the interpreter begins to shut down.",
    shown_on=[Shown("torchdata 0.11.0", "exit-during-a-native-read[no-workers]", Kind.CRASH)],
)
