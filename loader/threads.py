"""Workers as threads of the consumer's process."""

import contextlib
import queue
import sys
import threading
import traceback
from collections import deque
from collections.abc import Sequence

from .lifecycle import RunningThreads
from .messages import Reply, Request
from .pool import Pool
from .transport import Transport
from .worker import Worker


class Replies:
    """Replies are stored apart from the wake-ups, so that an interrupted wait cannot lose one."""

    def __init__(self) -> None:
        self.waiting: deque[tuple[int, Reply]] = deque()
        # Only SimpleQueue's `put` is safe in `__del__`, which can interrupt another `put`.
        self.wakeups: queue.SimpleQueue[None] = queue.SimpleQueue()


class ThreadChannel:
    def __init__(self, worker: int, replies: Replies) -> None:
        self.requests: queue.SimpleQueue[Request | None] = queue.SimpleQueue()
        self._worker = worker
        self._replies = replies

    def receive(self, *, block: bool) -> list[Request]:
        requests: list[Request] = []
        while (block and not requests) or not self.requests.empty():
            if (request := self.requests.get()) is None:
                raise EOFError
            requests.append(request)
        return requests

    def send(self, reply: Reply) -> None:
        self._replies.waiting.append((self._worker, reply))
        self._replies.wakeups.put(None)


class ThreadPool(Pool, RunningThreads):
    def __init__(self, workers: Sequence[Worker]) -> None:
        Pool.__init__(self, workers)
        RunningThreads.__init__(self)
        self.replies = Replies()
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

    def send(self, worker: int, request: Request) -> None:
        self.channels[worker].requests.put(request)

    def collect(self, timeout: float | None) -> None:
        self.is_waiting = True
        with contextlib.suppress(queue.Empty):
            self.replies.wakeups.get(block=not self.replies.waiting, timeout=timeout)
        self.is_waiting = False
        if self.replies.waiting:
            self.deliver(*self.replies.waiting.popleft())

    def inspect(self, worker: int) -> tuple[int | None, str]:
        frame = sys._current_frames().get(self.threads[worker].ident or 0)
        return self.workers[worker].source.cursor[0], "".join(
            traceback.format_stack(frame) if frame else []
        )

    def halt(self) -> None:
        self.halted = True
        for channel in self.channels:
            channel.requests.put(None)
        self.replies.wakeups.put(None)

    def join(self, deadline: float) -> bool:
        if not super().join(deadline):
            return False
        self.workers = []  # They refer back to us, and that cycle would keep the dataset alive.
        return True
