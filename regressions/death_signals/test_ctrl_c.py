"""One Ctrl-C prints a traceback from every worker.

The terminal sends SIGINT to the whole process group. Each of PyTorch's workers died of its own
`KeyboardInterrupt`, and the parent then reported that one had exited unexpectedly. Every loader
must let Ctrl-C end the program and leave nothing. Silence is required only where the contract has
`quiet_on_interrupt`.

Ctrl-C must also end a `next()` that waits for a slow read, and cost no batch if the iterator goes
on. For an asynchronous loader that is a cancellation.
"""

import signal

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.transport import Transport
from loaderguard.loader.worker import Channel, Worker
from loaderguard.regression import (
    HANGS,
    MIB,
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
    Exit,
    Fill,
    Finish,
    Hold,
    Interrupt,
    Iter,
    Next,
    Release,
    Reset,
    Signal,
)

SCENARIOS = [
    *Scenario(
        "interrupt-with-prefetch-full",
        [Iter(), Next(), Fill(), Exit("SIGINT")],
        dataset=Dataset(400),
    ).across(NO_WORKERS, WORKERS),
    Scenario(
        "interrupt-with-large-batches",
        [Iter(), Next(), Fill(), Exit("SIGINT")],
        Options(num_workers=2),
        Dataset(200, array_bytes=MIB),
    ),
    Scenario(
        "interrupt-handled",
        [Iter(), Next(), Signal("SIGINT", "group"), Finish()],
        Options(num_workers=2),
        Dataset(100),
    ),
    *Scenario(
        "interrupt-a-waiting-next",
        [Hold(21), Iter(), Next(), Interrupt(10), Release(), Finish(), Reset(), Finish()],
    ).across(NO_WORKERS, WORKERS),
    *Scenario(
        "interrupt-the-first-next", [Hold(0), Iter(), Interrupt(), Release(), Finish()]
    ).across(NO_WORKERS, WORKERS),
]


class WorkerWithPythonsHandler(Worker):
    def serve(self, channel: Channel, transport: Transport) -> None:
        if self.own_process:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        super().serve(channel, transport)


class EveryWorkerIsInterrupted(DataLoader):
    parts = Parts(worker=WorkerWithPythonsHandler)


regression = Regression(
    name="ctrl_c",
    family=Family.DEATH_SIGNALS,
    title="Ctrl-C gives a traceback from every worker, and a false report of a crash",
    link="https://github.com/pytorch/pytorch/pull/11718",
    scenarios=SCENARIOS,
    variants=[
        Variant(
            EveryWorkerIsInterrupted,
            "interrupt-with-prefetch-full[2-workers]",
            Kind.EXIT_NOISE,
            Exit,
        )
    ],
    signs=[
        Sign(*HANGS, Rule.UNSTOPPED, Condition.INTERRUPTED),
        Sign(Rule.TRACEBACK, Rule.UNPROVOKED_ERROR, Condition.CTRL_C),
        Sign(Rule.TRACEBACK, Condition.CTRL_C, Condition.WORKERS, Condition.UNFINISHED),
        Sign(Rule.TRACEBACK, Condition.CTRL_C, Condition.WORKERS),
    ],
    remedy="Its workers ignore SIGINT, and the parent stops them.",
    shown_on=[Shown("paddlepaddle 3.3.1", "interrupt-a-waiting-next[no-workers]", Kind.HANG)],
)
