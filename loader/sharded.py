"""Reads shard files in worker processes, modelled on AllenNLP's MultiprocessDatasetReader."""

import glob
import itertools
import os
import queue
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.context import BaseContext
from typing import Any, ClassVar, Self

import numpy as np

from . import arguments, lifecycle
from .base import Parts
from .datasets import IterableDataset, get_worker_info
from .epoch import Epoch
from .errors import StoppedError
from .iterator import BatchIterator
from .messages import Batch, Drained
from .pool import Pool
from .position import Position
from .processes import as_context
from .schedule import Plan
from .sources import StreamSource


class ShardedReader(IterableDataset[Any]):
    """Every record of every file that matches `pattern`, once for each of `epochs_per_read`.

    `read_shard(path)` yields a file's records. The files are shuffled anew for each epoch; with one
    worker and a `seed` the order is fixed. For batches, give the reader to a `DataLoader`, whose
    workers then divide the files among them.
    """

    parts: ClassVar[Parts] = Parts()

    def __init__(
        self,
        pattern: str | os.PathLike[str],
        read_shard: Callable[[str], Iterable[Any]],
        *,
        num_workers: int = 1,
        epochs_per_read: int = 1,
        output_queue_size: int = 1000,
        seed: int | None = None,
        multiprocessing_context: BaseContext | str | None = None,
    ) -> None:
        arguments.function("read_shard", read_shard)
        self.pattern = os.fspath(pattern)
        self.read_shard = read_shard
        self.num_workers = arguments.whole_number("num_workers", num_workers, 1)
        self.epochs_per_read = arguments.whole_number("epochs_per_read", epochs_per_read, 1)
        self.output_queue_size = arguments.whole_number(
            "output_queue_size", output_queue_size, self.num_workers
        )
        self.seed = None if seed is None else arguments.whole_number("seed", seed, 0)
        self.multiprocessing_context = as_context(multiprocessing_context)
        self._closed = False
        self._pools: lifecycle.WeakGroup[Pool] = lifecycle.WeakGroup()

    def read(self) -> "ShardedRead":
        """A handle on one read, not yet started."""
        self._require_open()
        generator = np.random.default_rng(self.seed)
        shards = self._shards(generator)
        workers = [
            self.parts.worker(_ShardSource(self.read_shard), number, self.num_workers)
            for number in range(self.num_workers)
        ]
        pool = self.parts.process_pool(workers, self.multiprocessing_context)
        lease = self.parts.lease(pool)
        self._pools.add(pool)
        self._require_open()  # Another thread's `close` may have come too early to see the pool.
        epoch = _ShardEpoch(pool, shards, self.output_queue_size // self.num_workers, generator)
        return ShardedRead(epoch, lease, self.output_queue_size)

    def _require_open(self) -> None:
        if self._closed:
            raise StoppedError("the reader is closed")

    def _shards(self, generator: np.random.Generator) -> list[str]:
        paths = sorted(glob.glob(self.pattern))
        if not paths:
            raise FileNotFoundError(f"no shard matches {self.pattern!r}")
        if (outer := get_worker_info()) is not None:
            paths = paths[outer.id :: outer.num_workers]
        return [
            paths[i] for _ in range(self.epochs_per_read) for i in generator.permutation(len(paths))
        ]

    def __iter__(self) -> Iterator[Any]:
        return self.read().start()._records

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_pools": lifecycle.WeakGroup()}

    def close(self) -> None:
        self._closed = True
        lifecycle.stop(list(self._pools))
        lifecycle.wait_for_reads(self._pools)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


class _ShardSource(StreamSource):
    def __init__(self, read_shard: Callable[[str], Iterable[Any]]) -> None:
        super().__init__(read_shard, _unchanged, batch_size=None, drop_last=False)

    def begin(self, work: Any) -> None:
        self._open(self.dataset(work))


def _unchanged(record: Any) -> Any:
    return record


class _ShardEpoch(Epoch):
    """Each shard is a pass of its own, given to whichever worker has just finished one."""

    def __init__(
        self, pool: Pool, shards: list[str], credits: int, generator: np.random.Generator
    ) -> None:
        plan = Plan(itertools.repeat((0, None)), Position(taken_by_worker=[0] * len(pool.workers)))
        super().__init__(pool, plan, prefetch=credits, in_order=False, timeout=0)
        self._shards = deque(shards)
        self._generator = generator

    def give_shard(self, worker: int) -> None:
        if self._shards:
            self.pool.begin(worker, int(self._generator.integers(2**62)), self._shards.popleft())
            for _ in range(self._prefetch):
                self.ask(worker)

    def retire(self, worker: int) -> None:
        super().retire(worker)
        self.give_shard(worker)

    def wait(self, timeout: float) -> bool:
        """Whether `advance` can return at once, or becomes able to within `timeout`."""
        deadline = time.monotonic() + timeout
        while self.turns and not self.pool.halted:
            self.pool.collect(0)
            if (worker := next((w for w in self.turns if self.pool.inboxes[w]), None)) is None:
                if (remaining := deadline - time.monotonic()) <= 0:
                    return False
                self.pool.collect(remaining)
            elif isinstance(self.pool.inboxes[worker][0], Drained):
                self.retire(worker)
            else:
                break
        return True


class OutputQueue:
    """The records that workers have produced and the consumer has not taken."""

    def __init__(self, epoch: _ShardEpoch, records: BatchIterator, maxsize: int) -> None:
        self.maxsize = maxsize
        self._epoch = epoch
        self._records = records

    def get(self, timeout: float | None = None) -> Any:
        """The next record. Raises `queue.Empty` after `timeout`, and EOFError after the last."""
        if timeout is not None and not self._epoch.wait(timeout):
            raise queue.Empty
        try:
            return next(self._records)
        except StopIteration:
            raise EOFError("every record has been read") from None

    def qsize(self) -> int:
        pool = self._epoch.pool
        if pool.halted:
            return 0
        pool.collect(0)
        return sum(isinstance(outcome, Batch) for inbox in pool.inboxes for outcome in inbox)


class ShardedRead:
    """One read: `start()` it, take records from `output_queue` or by iterating, then `join()`."""

    def __init__(self, epoch: _ShardEpoch, lease: lifecycle.Lease[Any], queue_size: int) -> None:
        self._epoch = epoch
        self._lease = lease
        self._queue_size = queue_size
        self._queue: OutputQueue | None = None

    def start(self) -> Self:
        if self._queue is not None or self._epoch.pool.halted:
            raise RuntimeError("a read can be started once; call read() for another")
        lifecycle.wait_for_reads()
        try:
            self._epoch.pool.start()
            for worker in range(len(self._epoch.pool.workers)):
                self._epoch.give_shard(worker)
        except BaseException:
            self.join()
            raise
        self._records = BatchIterator(self._epoch, self._lease)
        self._queue = OutputQueue(self._epoch, self._records, self._queue_size)
        return self

    @property
    def output_queue(self) -> OutputQueue:
        if self._queue is None:
            raise RuntimeError("call start() first")
        return self._queue

    @property
    def num_active_workers(self) -> int:
        """Workers with a shard that the consumer has not seen the end of."""
        return 0 if self._epoch.pool.halted else len(set(self._epoch.turns))

    @property
    def num_inflight_items(self) -> int:
        return 0 if self._queue is None else self._queue.qsize()

    def __iter__(self) -> Iterator[Any]:
        return self.output_queue._records

    def join(self) -> None:
        """Stop the workers and wait for them. Records that were not taken are dropped."""
        self._lease.close()
        lifecycle.wait_for_reads([self._epoch.pool])
