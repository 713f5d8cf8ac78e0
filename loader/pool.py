"""What thread and process pools share: one inbox per worker, and the acknowledged reset."""

from collections import deque
from collections.abc import Sequence
from typing import Any

from .lifecycle import Running
from .messages import Batch, Begin, Begun, Outcome, Reply, Request
from .mode import get_execution_mode
from .transport import Transport
from .worker import Worker


class Pool(Running):
    def __init__(self, workers: Sequence[Worker]) -> None:
        self.workers = workers
        self.transports: list[Transport] = []
        self.inboxes: list[deque[Outcome]] = [deque() for _ in workers]
        self.is_waiting = False
        """True while `collect` is blocked. An exception at that point loses no reply."""
        self._begun = [0] * len(workers)
        self._acknowledged = [0] * len(workers)

    def start(self) -> None:
        raise NotImplementedError

    def send(self, worker: int, request: Request) -> None:
        """Send a request without blocking."""
        raise NotImplementedError

    def collect(self, timeout: float | None) -> None:
        """Wait for replies and pass them to `deliver`. It may return before any has come."""
        raise NotImplementedError

    def inspect(self, worker: int) -> tuple[int | None, str]:
        """A stuck worker's cursor, if it has one yet, and its stack."""
        raise NotImplementedError

    def begin(
        self,
        worker: int,
        seed: int,
        work: Any,
        changes: dict[str, int] | None = None,
        setup: Any = None,
    ) -> None:
        """Start a new pass. The worker's replies are dropped until it has acknowledged that."""
        self._begun[worker] += 1
        while self.inboxes[worker]:
            self.discard(worker, self.inboxes[worker].popleft())
        self.send(
            worker,
            Begin(self._begun[worker], seed, get_execution_mode(), work, changes, setup),
        )

    def deliver(self, worker: int, reply: Reply) -> None:
        if isinstance(reply, Begun):
            self._acknowledged[worker] = reply.number
        elif self.is_current(worker):
            self.inboxes[worker].append(reply)
        else:
            self.discard(worker, reply)

    def is_current(self, worker: int) -> bool:
        return self._acknowledged[worker] == self._begun[worker]

    def discard(self, worker: int, outcome: Outcome) -> None:
        if isinstance(outcome, Batch):
            self.transports[worker].discard(outcome.data)
