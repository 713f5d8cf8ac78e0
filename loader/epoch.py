"""One pass over the data: which worker is asked for what, and whose turn it is."""

import time
from collections import deque
from collections.abc import Iterator
from typing import Any

from .errors import Failure, StoppedError
from .messages import Batch, Drained, Fetch, Outcome
from .pool import Pool
from .sources import EndOfStream, Source

_NO_MORE = object()


class InlineEpoch:
    """Reads in the consumer's own thread."""

    def __init__(self, source: Source, tasks: Iterator[Any]) -> None:
        self._source = source
        self._tasks = tasks
        source.begin(None)

    def advance(self) -> Batch | Failure | None:
        """The next batch or the error in its place; None at the end."""
        if (indices := next(self._tasks, _NO_MORE)) is _NO_MORE:
            return None
        try:
            return Batch(self._source.fetch(indices))
        except EndOfStream:
            return None
        except Exception as error:
            return Failure(error)


class Epoch:
    """Reads through a pool.

    Each worker has `prefetch` credits and gets one back when the consumer takes its batch. A worker
    replies in the order it was asked, so taking turns restores the order with no reorder table.
    """

    def __init__(
        self, pool: Pool, tasks: Iterator[Any], *, prefetch: int, in_order: bool, timeout: float
    ) -> None:
        self.pool = pool
        self.turns: deque[int] = deque()
        """One entry, the worker's number, for each order that has not been consumed."""
        self._tasks = tasks
        self._prefetch = prefetch
        self._in_order = in_order
        self._timeout = timeout

    def start(self, seed: int) -> None:
        workers = range(len(self.pool.inboxes))
        for worker in workers:
            self.pool.begin(worker, seed)
        for _ in range(self._prefetch):
            for worker in workers:
                self.ask(worker)

    def ask(self, worker: int) -> None:
        if (indices := next(self._tasks, _NO_MORE)) is not _NO_MORE:
            self.pool.send(worker, Fetch(indices))
            self.turns.append(worker)

    def advance(self) -> Batch | Failure | None:
        """The next batch or the error in its place; None at the end."""
        while self.turns:
            worker, outcome = self._take()
            if isinstance(outcome, Drained):
                self.retire(worker)
                continue
            self.ask(worker)
            if isinstance(outcome, Failure):
                return outcome
            try:
                return Batch(self.pool.transports[worker].unpack(outcome.parcel))
            except Exception as error:
                return Failure(error)
        return None

    def retire(self, worker: int) -> None:
        """Wait no more for a worker whose stream has ended."""
        self.turns = deque(turn for turn in self.turns if turn != worker)

    def _take(self) -> tuple[int, Outcome]:
        inboxes = self.pool.inboxes
        deadline = time.monotonic() + self._timeout if self._timeout else None
        while not self.pool.halted:
            for worker in (self.turns[0],) if self._in_order else self.turns:
                if inboxes[worker]:
                    self.turns.remove(worker)
                    return worker, inboxes[worker].popleft()
            if deadline is None:
                self.pool.collect(None)
            elif (remaining := deadline - time.monotonic()) > 0:
                self.pool.collect(remaining)
            else:
                raise TimeoutError(f"no batch from worker {self.turns[0]} in {self._timeout:g} s")
        raise StoppedError
