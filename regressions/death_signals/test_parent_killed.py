"""The job is gone, and its workers still hold their memory.

PyTorch's workers waited on their queue and never checked whether the parent still existed. The fix
checks at intervals. A worker can block in two places: waiting for a request, or sending a batch
that is too large for its pipe. Small batches and tensors in shared memory hide the second.
A worker that looks only between reads also stays for as long as its read is stuck, which only
`survives_signals` forbids.
"""

import contextlib
import fcntl
import os
import signal

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.iterator import BatchIterator
from loaderguard.loader.transport import Transport
from loaderguard.loader.worker import Channel, Worker
from loaderguard.regression import (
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
    Iter,
    Next,
)

FULL = [Iter(), Next(), Fill()]

SCENARIOS = [
    Scenario(
        "sigkill-with-small-batches",
        [*FULL, Exit("SIGKILL")],
        Options(num_workers=2),
        Dataset(4000),
    ),
    Scenario(
        "sigkill-with-large-texts",
        [*FULL, Exit("SIGKILL")],
        Options(num_workers=2),
        Dataset(200, text_bytes=MIB),
    ),
    Scenario(
        "sigkill-with-a-worker-stuck",
        [Hold(5, stuck=True), *FULL, Exit("SIGKILL")],
        Options(num_workers=2),
    ),
    Scenario(
        "sigkill-between-epochs",
        [Iter(), Finish(), Exit("SIGKILL")],
        Options(num_workers=2, persistent_workers=True),
    ),
    *Scenario(
        "sigterm-with-large-arrays", [*FULL, Exit("SIGTERM")], dataset=Dataset(200, array_bytes=MIB)
    ).across(NO_WORKERS, WORKERS),
]


class WorkerWithNoParentCheck(Worker):
    def serve(self, channel: Channel, transport: Transport) -> None:
        if not self.own_process:
            return super().serve(channel, transport)
        for descriptor in map(int, os.listdir("/proc/self/fd")):
            with contextlib.suppress(OSError):  # One of these is the liveness socket.
                fcntl.fcntl(descriptor, fcntl.F_SETOWN, 0)
        super().serve(channel, transport)
        return signal.pause()


class LeavesOrphans(DataLoader):
    parts = Parts(worker=WorkerWithNoParentCheck)


class SwallowsSigterm(DataLoader):
    def __iter__(self) -> BatchIterator:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        return super().__iter__()


regression = Regression(
    name="parent_killed",
    family=Family.DEATH_SIGNALS,
    title="Workers outlive a parent that was killed",
    link="https://github.com/pytorch/pytorch/pull/6606",
    scenarios=SCENARIOS,
    variants=[
        Variant(LeavesOrphans, "sigkill-with-small-batches", Kind.ORPHAN, Exit),
        Variant(SwallowsSigterm, "sigterm-with-large-arrays[no-workers]", Kind.HANG, Exit),
    ],
    signs=[
        Sign(Rule.ORPHAN, Rule.SURVIVED, Condition.KILLED),
        Sign.in_a_job(Rule.ORPHAN),
    ],
    remedy="Each worker holds a socket to its parent, and the kernel kills the worker when that "
    "closes.",
    shown_on=[Shown("paddlepaddle 3.3.1", "sigkill-with-small-batches", Kind.ORPHAN)],
)
