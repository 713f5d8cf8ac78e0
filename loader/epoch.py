"""One pass over the data: which worker gets each request, and whose batch is delivered next."""

import time
from collections import deque
from typing import Any

from .errors import Failure, StoppedError, WorkerTimeoutError
from .messages import Batch, Drained, Fetch, Outcome
from .pool import Pool
from .position import Task
from .schedule import Plan
from .sources import EndOfStream, Source


class InlineEpoch:
    """Reads in the consumer's own thread."""

    is_waiting = is_stopped = False

    def __init__(self, source: Source, plan: Plan) -> None:
        self._source = source
        self._plan = plan
        source.begin(plan.position.replay(0))

    def advance(self) -> Batch | Failure | None:
        """Return the next batch, or the error that replaces it, or None at the end."""
        outcome: Batch | Failure
        if (task := next(self._plan.tasks, None)) is not None:
            try:
                outcome = Batch(self._source.fetch(task[1]), self._source.checkpoint)
            except EndOfStream:
                task = None
            except Exception as error:
                outcome = Failure(error)
        if task is None:
            self._plan.position.finished = True
            return None
        self._plan.record(0, task[0], outcome)
        return outcome


class Epoch:
    """Reads through a pool.

    Each worker has up to `prefetch` open requests, and gets another when the consumer takes its
    batch. A worker replies in the order of its requests, so batches need no reorder table.
    """

    def __init__(
        self, pool: Pool, plan: Plan, *, prefetch: int, in_order: bool, timeout: float
    ) -> None:
        self.pool = pool
        self.turns: deque[int] = deque()
        """The worker's number for each request whose reply has not been consumed, oldest first."""
        self._asked: list[deque[Task]] = [deque() for _ in pool.inboxes]
        self._plan = plan
        self._prefetch = prefetch
        self._in_order = in_order
        self._timeout = timeout
        self._sampler_failure: Failure | None = None

    @property
    def is_waiting(self) -> bool:
        """Whether the consumer is blocked. An interrupt then leaves the epoch consistent."""
        return self.pool.is_waiting

    @property
    def is_stopped(self) -> bool:
        return self.pool.halted

    def start(self) -> None:
        plan, count = self._plan, len(self._asked)
        for worker in range(count):
            replay = plan.position.replay(worker)
            self.pool.begin(worker, plan.seed, replay, plan.dataset_changes, self.setup(worker))
        first = plan.position.next_worker
        for turn in range(first, first + self._prefetch * count):
            self.ask(turn % count)

    def setup(self, worker: int) -> Any:
        """The `setup` of this worker's `Begin`."""
        return None

    def ask(self, worker: int) -> None:
        try:
            task = None if self._sampler_failure else next(self._plan.tasks, None)
        except Exception as error:  # It is raised after the batches that came before it.
            task, self._sampler_failure = None, Failure(error, fatal=True)
        if task is not None:
            self.pool.send(worker, Fetch(*task, self.pool.transports[worker].released()))
            self.turns.append(worker)
            self._asked[worker].append(task)

    def advance(self) -> Batch | Failure | None:
        """Return the next batch, or the error that replaces it, or None at the end."""
        while self.turns:
            worker, outcome = self._take()
            if isinstance(outcome, Drained):
                self.retire(worker)
                continue
            self.ask(worker)
            if isinstance(outcome, Batch):
                try:
                    outcome = Batch(self.pool.transports[worker].unpack(outcome.data), *outcome[1:])
                except Exception as error:
                    if self.pool.halted:
                        raise
                    outcome = Failure(error)
            number, _ = self._asked[worker].popleft()
            if not (isinstance(outcome, Failure) and outcome.fatal):
                self._plan.record(worker, number, outcome)
            return outcome
        self._plan.position.finished = self._sampler_failure is None
        return self._sampler_failure

    def drain(self) -> None:
        while self.turns:
            self.drop(*self._take())

    def drop(self, worker: int, outcome: Outcome) -> None:
        self.pool.discard(worker, outcome)

    def retire(self, worker: int) -> None:
        """Stop waiting for a worker whose stream has ended."""
        self.turns = deque(turn for turn in self.turns if turn != worker)
        self._asked[worker].clear()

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
                raise self._timed_out(self.turns[0])
        raise StoppedError

    def _timed_out(self, worker: int) -> WorkerTimeoutError:
        cursor, stack = self.pool.inspect(worker)
        doing = "still starting, or still on an earlier epoch"
        if cursor is not None and self.pool.is_current(worker):
            doing = self.pool.workers[worker].source.describe(cursor, self._asked[worker][0][1])
        return WorkerTimeoutError(
            f"timed out after {self._timeout:g} s: worker {worker} is {doing}\n{stack}".rstrip()
        )
