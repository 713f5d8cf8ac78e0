"""`close()` hangs, if it comes while a large sample is being read.

Chainer stopped the thread that took the workers' results, and then joined the workers. One whose
result did not fit in the pipe could never finish sending it. The report names only the join, so the
cause is inferred. The read that is held is of the very next batch, which any loader that reads
ahead at all has begun.
"""

import socket

from loaderguard.findings import Kind
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.processes import ProcessPool
from loaderguard.loader.transport import Transport
from loaderguard.loader.worker import Channel, Worker
from loaderguard.regression import HANGS, MIB, Family, Regression, Shown, Sign, Variant
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import Close, Fill, Hold, Iter, Next

IN_FLIGHT = Scenario(
    "close-with-a-large-read-in-flight",
    [Hold(5), Iter(), Next(), Fill(), Close()],
    Options(num_workers=2),
    Dataset(40, text_bytes=MIB // 4),
)


class WorkerWithNoSharedMemory(Worker):
    def serve(self, channel: Channel, transport: Transport) -> None:
        vars(transport)["_create"] = lambda size: None
        super().serve(channel, transport)


class PoolThatStopsReading(ProcessPool):
    def halt(self) -> None:
        self.halted = True
        for child in self.children:
            child.wire.socket.shutdown(socket.SHUT_WR)

    def join(self, deadline: float) -> bool:
        for child in self.children:
            child.process.join()
        return super().join(deadline)


class JoinsUnheardWorkers(DataLoader):
    parts = Parts(worker=WorkerWithNoSharedMemory, process_pool=PoolThatStopsReading)


regression = Regression(
    name="results_left_unread",
    family=Family.TEARDOWN,
    title="close() joins workers whose results nobody takes any more",
    link="https://github.com/chainer/chainer/issues/2909",
    scenarios=[IN_FLIGHT],
    variants=[Variant(JoinsUnheardWorkers, IN_FLIGHT.name, Kind.HANG, Close)],
    signs=[Sign(*HANGS, Close)],
    remedy="It closes each worker's socket both ways, so a worker's send fails at once.",
    shown_on=[Shown("chainer 2.0.2", IN_FLIGHT.name, Kind.HANG, fixed="chainer 3.0.0")],
)
