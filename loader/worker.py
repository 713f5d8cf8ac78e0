"""The worker's loop, the same in a thread and in a process."""

import random
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from .datasets import WorkerInfo, set_worker_info
from .errors import Failure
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
    own_process: bool = False

    def serve(self, channel: Channel, transport: Transport) -> None:
        backlog: deque[Order] = deque()
        try:
            while True:
                order = self.next_order(channel, backlog)
                if isinstance(order, Begin):
                    channel.send(self.begin(order))
                else:
                    channel.send(self.fetch(order, transport))
        except EOFError:
            return

    def next_order(self, channel: Channel, backlog: deque[Order]) -> Order:
        for order in channel.receive(block=not backlog):
            if isinstance(order, Begin):
                backlog.clear()  # nobody wants the rest of the old pass
            backlog.append(order)
        return backlog.popleft()

    def begin(self, order: Begin) -> Begun:
        self._setup_failures: list[Failure] = []
        try:
            self._take_identity(order)
            if self.init_fn is not None:
                self.init_fn(self.id)
                self.init_fn = None
            self.source.begin(order.work)
        except BaseException as error:
            self._setup_failures.append(Failure(error, fatal=True))
        self._setup_failed = bool(self._setup_failures)
        return Begun(order.number)

    def fetch(self, order: Fetch, transport: Transport) -> Outcome:
        if self._setup_failed:
            return self._setup_failures.pop() if self._setup_failures else Drained()
        try:
            return Batch(transport.pack(self.source.fetch(order.indices)))
        except EndOfStream:
            return Drained()
        except BaseException as error:  # even SystemExit: the consumer is owed a reply
            return Failure(error)

    def _take_identity(self, order: Begin) -> None:
        seed = order.seed + self.id
        if self.num_workers:
            info = WorkerInfo(self.id, self.num_workers, seed, self.source.dataset)
            set_worker_info(info, whole_process=self.own_process)
        if self.own_process:
            set_execution_mode(order.mode)
            random.seed(seed)
            np.random.seed(np.random.SeedSequence(seed).generate_state(4))
