"""Workers as threads of the consumer's process."""

import queue
import threading
from collections.abc import Sequence

from .errors import StoppedError
from .lifecycle import RunningThreads
from .messages import Order, Reply
from .pool import Pool
from .transport import Transport
from .worker import Worker

# SimpleQueue throughout: its put is safe inside __del__, which can interrupt any other put.
Replies = queue.SimpleQueue[tuple[int, Reply] | None]


class ThreadChannel:
    def __init__(self, worker: int, replies: Replies) -> None:
        self.orders: queue.SimpleQueue[Order | None] = queue.SimpleQueue()
        self._worker = worker
        self._replies = replies

    def receive(self, *, block: bool) -> list[Order]:
        orders: list[Order] = []
        while (block and not orders) or not self.orders.empty():
            if (order := self.orders.get()) is None:
                raise EOFError
            orders.append(order)
        return orders

    def send(self, reply: Reply) -> None:
        self._replies.put((self._worker, reply))


class ThreadPool(Pool, RunningThreads):
    def __init__(self, workers: Sequence[Worker]) -> None:
        Pool.__init__(self, workers)
        RunningThreads.__init__(self)
        self.replies: Replies = queue.SimpleQueue()
        self.channels = [ThreadChannel(worker.id, self.replies) for worker in workers]
        self.transports = [self.make_transport() for _ in workers]

    def make_transport(self) -> Transport:
        return Transport()

    def start(self) -> None:
        for worker, channel, transport in zip(
            self.workers, self.channels, self.transports, strict=True
        ):
            worker.source.runs_in = self
            name = f"loader-worker-{worker.id}"
            self.start_thread(
                threading.Thread(target=worker.serve, args=(channel, transport), name=name)
            )

    def send(self, worker: int, order: Order) -> None:
        self.channels[worker].orders.put(order)

    def collect(self, timeout: float | None) -> None:
        try:
            message = self.replies.get(timeout=timeout)
        except queue.Empty:
            return
        if message is None:
            raise StoppedError
        self.deliver(*message)

    def halt(self) -> None:
        self.halted = True
        for channel in self.channels:
            channel.orders.put(None)
        self.replies.put(None)

    def join(self, deadline: float) -> bool:
        if not super().join(deadline):
            return False
        self.workers = []  # they refer back to us, and would keep the dataset until a collection
        return True
