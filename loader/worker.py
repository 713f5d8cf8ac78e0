"""The worker's loop, the same in a thread and in a process."""

import functools
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from .datasets import WorkerInfo, set_worker_info
from .errors import Failure
from .global_state import RandomStreams, use_one_thread
from .messages import Batch, Begin, Begun, Drained, Fetch, Order, Outcome, Reply
from .mode import set_execution_mode
from .sources import EndOfStream, Source
from .transport import Transport


class Channel(Protocol):
    """The worker's end. Both methods raise EOFError once the consumer has closed it."""

    def receive(self, *, block: bool) -> list[Order]: ...

    def send(self, reply: Reply) -> None: ...


@dataclass
class Worker:
    source: Source
    id: int
    num_workers: int
    """0 for a prefetch thread, which the dataset does not see as a worker."""
    init_fn: Callable[[int], object] | None = None
    may_be_inspected: bool = False
    own_process: bool = False

    def serve(self, channel: Channel, transport: Transport) -> None:
        self.transport = transport
        self.source.allocate = transport.allocate
        self._initialised = False
        self._streams = RandomStreams()
        backlog: deque[Order] = deque()
        try:
            while True:
                order = self.next_order(channel, backlog)
                channel.send(self.begin(order) if isinstance(order, Begin) else self.fetch(order))
        except EOFError:
            return

    def next_order(self, channel: Channel, backlog: deque[Order]) -> Order:
        for order in channel.receive(block=not backlog):
            if isinstance(order, Begin):
                backlog.clear()  # nobody wants the rest of the old pass
            else:
                self.transport.take_back(order.returned)
            backlog.append(order)
        return backlog.popleft()

    def begin(self, order: Begin) -> Begun:
        self._seed = order.seed
        self._setup_failure: list[Failure] | None = None
        try:
            self._take_identity(order)
            if not self._initialised:
                self._initialise()
            self.source.begin(order.work)
        except BaseException as error:
            self._setup_failure = [Failure(error, fatal=True)]
        return Begun(order.number)

    def fetch(self, order: Fetch) -> Outcome:
        if self._setup_failure is not None:
            return self._setup_failure.pop() if self._setup_failure else Drained()
        if self.own_process and order.indices is not None:
            # By the batch, so that neither a resume nor the number of workers alters the draws.
            self._streams.seed(self._seed, order.number + 1)
        try:
            return Batch(self.transport.pack(self.source.fetch(order.indices)))
        except EndOfStream:
            return Drained()
        except BaseException as error:  # even SystemExit: the consumer is owed a reply
            return Failure(error)

    def _take_identity(self, order: Begin) -> None:
        seed = order.seed + self.id
        if self.num_workers:
            info = WorkerInfo(self.id, self.num_workers, seed, self.source.dataset)
            set_worker_info(info, whole_process=self.own_process)
        if not self.own_process:
            return
        set_execution_mode(order.mode)
        if order.dataset_epoch is not None:
            self.source.dataset.set_epoch(order.dataset_epoch)
        self._streams.seed(seed, 0)

    def _initialise(self) -> None:
        if self.own_process:
            use_one_thread()
        if self.init_fn is not None:
            self._streams.leave_to_user(functools.partial(self.init_fn, self.id))
        self._initialised = True
