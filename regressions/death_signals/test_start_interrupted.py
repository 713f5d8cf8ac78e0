"""A stop that comes while the workers are starting leaves processes and descriptors behind.

A start has moments at which a process exists and the loader does not yet know it, or the reverse.
PyTorch listed a worker before starting it, so a program that died then failed in its clean-up. The
reference loader had the other gap. It blocked SIGINT around the fork, but with any second thread
Python runs the handler all the same. A `close()` from another thread missed that worker too.

`multiprocessing` itself leaks at that moment, so this is asked only of a loader whose contract has
`interruptible_start`.
"""

import contextlib
from typing import Any

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.processes import ProcessPool
from loaderguard.regression import (
    HANGS,
    Condition,
    Family,
    Regression,
    Sign,
    Variant,
)
from loaderguard.scenario import Options, Scenario
from loaderguard.steps import (
    Census,
    Fill,
    Finish,
    Iter,
    StopStart,
)

TWO = Options(num_workers=2)

SCENARIOS = [
    Scenario("interrupts-leave-nothing", [StopStart("interrupt")], TWO, leak_check=True),
    # The fill lets a lost worker end, or its descriptors would be in some counts and not in others.
    Scenario("closes-leave-nothing", [StopStart("close"), Fill()], TWO, leak_check=True),
    Scenario(
        "whole-epoch-after-an-interrupt",
        [StopStart("interrupt"), Iter(), Finish()],
        Options(num_workers=2, persistent_workers=True),
    ),
]


class PoolWithAnUnguardedStart(ProcessPool):
    def start(self) -> None:
        no_lock: Any = contextlib.nullcontext()
        self._lock = no_lock
        for worker in self.workers:
            self._start_child(worker)


class OnlyMasksSignals(DataLoader):
    parts = Parts(process_pool=PoolWithAnUnguardedStart)


regression = Regression(
    name="start_interrupted",
    family=Family.DEATH_SIGNALS,
    title="Ctrl-C or close() while the workers start leaves one that nothing owns",
    link="https://github.com/pytorch/pytorch/pull/11432",
    scenarios=SCENARIOS,
    variants=[
        Variant(OnlyMasksSignals, "interrupts-leave-nothing", Kind.LEAK, Census),
        Variant(OnlyMasksSignals, "closes-leave-nothing", Kind.LEAK, Census),
    ],
    signs=[
        Sign(*HANGS, Rule.CENSUS, Rule.TRACEBACK, Rule.UNPROVOKED_ERROR, Condition.STOPPED_START)
    ],
    remedy="It lists a worker before starting it, and defers signal handlers and `close()` until"
    " it has.",
    why_not_shown="It is run only where a contract promises it, and no framework's does.",
)
