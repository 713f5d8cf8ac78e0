"""The emergency checkpoint is written only if the loader has no workers.

A scheduler sends SIGTERM to every process of a job. The program's handler means to save at the
next step, but the workers have died and that step's fetch raises first. The proposed fix is not
merged, so the cause is inferred. Every loader must go on until the program has saved.
"""

import os
import signal

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.processes import ProcessPool
from loaderguard.loader.transport import Transport
from loaderguard.loader.worker import Channel, Worker
from loaderguard.regression import (
    NO_WORKERS,
    WORKERS,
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
    Iter,
    Next,
    Save,
    Signal,
)

PREEMPTED = [Iter(), Next(), Signal("SIGTERM", "group")]

SCENARIOS = [
    *Scenario("sigterm-to-the-group", [*PREEMPTED, Finish()], dataset=Dataset(100)).across(
        NO_WORKERS, WORKERS
    ),
    Scenario(
        "sigterm-to-the-fork-server-too",
        [Iter(), Next(4), Fill(), Signal("SIGTERM", "group"), Finish()],
        Options(num_workers=2, multiprocessing_context="forkserver"),
        Dataset(100),
    ),
    Scenario(
        "sigterm-to-the-consumer",
        [Iter(), Next(), Signal("SIGTERM"), Finish()],
        Options(num_workers=2),
        Dataset(100),
    ),
    Scenario(
        "save-and-leave",
        [*PREEMPTED, Next(), Save(), Exit("sys.exit")],
        Options(num_workers=2),
        Dataset(100),
    ),
]


class WorkerThatSigtermKills(Worker):
    def serve(self, channel: Channel, transport: Transport) -> None:
        if self.own_process:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        super().serve(channel, transport)


class LosesWorkersToSigterm(DataLoader):
    parts = Parts(worker=WorkerThatSigtermKills)


class PoolThatWatchesSentinels(ProcessPool):
    def start(self) -> None:
        super().start()
        for child in self.children:
            os.dup2(child.process.sentinel, child.ended, inheritable=False)


class BelievesTheForkServer(DataLoader):
    parts = Parts(process_pool=PoolThatWatchesSentinels)


regression = Regression(
    name="preemption",
    family=Family.DEATH_SIGNALS,
    title="A scheduler's SIGTERM kills the workers before the program can save",
    link="https://github.com/KempnerInstitute/KempnerForge/issues/177",
    scenarios=SCENARIOS,
    variants=[
        Variant(LosesWorkersToSigterm, "sigterm-to-the-group[2-workers]", Kind.WRONG_ERROR, Finish),
        Variant(BelievesTheForkServer, "sigterm-to-the-fork-server-too", Kind.WRONG_ERROR, Finish),
    ],
    signs=[Sign(Rule.DIES_OF_SIGTERM)],
    remedy="Its workers ignore SIGTERM, and end when their parent does.",
    shown_on=[Shown("torch 2.13.0", "sigterm-to-the-group[2-workers]", Kind.WRONG_ERROR)],
)
