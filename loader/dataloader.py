"""DataLoader: checks the arguments and puts the parts together."""

import itertools
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from multiprocessing.context import BaseContext
from typing import Any, ClassVar, Literal, Self

import numpy as np

from . import arguments, lifecycle
from .collate import default_collate
from .datasets import is_iterable_style
from .epoch import Epoch, InlineEpoch
from .errors import StoppedError
from .iterator import BatchIterator
from .lifecycle import Lease
from .pool import Pool
from .processes import ProcessPool, as_context
from .samplers import BatchSampler, RandomSampler, SequentialSampler, as_generator, count_batches
from .sources import MapSource, Source, StreamSource
from .threads import ThreadPool
from .worker import Worker


@dataclass(frozen=True)
class Parts:
    """The classes that a loader is made of. A subclass swaps one by setting `parts`."""

    epoch: type[Epoch] = Epoch
    worker: type[Worker] = Worker
    thread_pool: type[ThreadPool] = ThreadPool
    process_pool: type[ProcessPool] = ProcessPool
    lease: type[Lease[Any]] = Lease


class DataLoader:
    """Batches from a dataset, with the arguments of `torch.utils.data.DataLoader`.

    Two are new: `worker_type` chooses processes or threads, and `prefetch_thread` reads ahead on
    one thread when `num_workers` is 0.
    """

    parts: ClassVar[Parts] = Parts()

    def __init__(
        self,
        dataset: Any,
        batch_size: int = 1,
        shuffle: bool | None = None,
        *,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], object] | None = None,
        multiprocessing_context: BaseContext | str | None = None,
        generator: np.random.Generator | int | None = None,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        in_order: bool = True,
        worker_type: Literal["process", "thread"] = "process",
        prefetch_thread: bool = False,
    ) -> None:
        self.dataset = dataset
        self.batch_size = arguments.whole_number("batch_size", batch_size, 1)
        self.num_workers = arguments.whole_number("num_workers", num_workers, 0)
        self.collate_fn = collate_fn or default_collate
        self.drop_last = arguments.flag("drop_last", drop_last)
        self.timeout = arguments.seconds("timeout", timeout)
        self.worker_init_fn = worker_init_fn
        self.multiprocessing_context = as_context(multiprocessing_context)
        self.generator = as_generator(generator)
        self.prefetch_factor = arguments.whole_number(
            "prefetch_factor", 2 if prefetch_factor is None else prefetch_factor, 1
        )
        self.persistent_workers = arguments.flag("persistent_workers", persistent_workers)
        self.in_order = arguments.flag("in_order", in_order)
        self.worker_type = worker_type
        self.prefetch_thread = arguments.flag("prefetch_thread", prefetch_thread)
        self._check_combination(shuffle)

        self.batch_sampler: Iterable[Any] | None = None
        if not is_iterable_style(dataset):
            sampler = (
                RandomSampler(dataset, generator=self.generator)
                if shuffle
                else SequentialSampler(dataset)
            )
            self.batch_sampler = BatchSampler(sampler, batch_size, drop_last)

        self._closed = False
        self._persistent: Lease[Pool] | None = None
        self._pools: weakref.WeakSet[Pool] = weakref.WeakSet()
        self._iterators: weakref.WeakSet[BatchIterator] = weakref.WeakSet()

    def _check_combination(self, shuffle: bool | None) -> None:
        if self.worker_type not in ("process", "thread"):
            raise ValueError(f"worker_type must be 'process' or 'thread', not {self.worker_type!r}")
        if self.prefetch_thread and self.num_workers:
            raise ValueError("prefetch_thread is for num_workers=0; workers prefetch already")
        if self.persistent_workers and not (self.num_workers or self.prefetch_thread):
            raise ValueError("persistent_workers needs num_workers > 0 or prefetch_thread")
        if shuffle and is_iterable_style(self.dataset):
            raise ValueError("shuffle needs a map-style dataset; a stream sets its own order")

    def __len__(self) -> int:
        return count_batches(len(self.dataset), self.batch_size, self.drop_last)

    def __iter__(self) -> BatchIterator:
        if self._closed:
            raise StoppedError("the loader is closed")
        tasks = itertools.repeat(None) if self.batch_sampler is None else iter(self.batch_sampler)
        seed = int(self.generator.integers(2**62))
        if self.num_workers or self.prefetch_thread:
            iterator = self._iterate_in_background(tasks, seed)
        else:
            iterator = BatchIterator(InlineEpoch(self._make_source(), tasks), None)
        self._iterators.add(iterator)
        return iterator

    def _iterate_in_background(self, tasks: Iterator[Any], seed: int) -> BatchIterator:
        if self.persistent_workers:
            self._cut_short("a newer iterator has taken over the persistent workers")
        lease = self._persistent
        is_new = lease is None or lease.part.halted
        if lease is None or is_new:
            lease = self.parts.lease(self._make_pool())
            self._pools.add(lease.part)
        epoch = self.parts.epoch(
            lease.part,
            tasks,
            prefetch=self.prefetch_factor,
            in_order=self.in_order,
            timeout=self.timeout,
        )
        try:
            if is_new:
                lease.part.start()
            epoch.start(seed)
        except BaseException:
            lease.close()
            raise
        if self.persistent_workers:
            self._persistent = lease
        return BatchIterator(epoch, lease)

    def _make_source(self) -> Source:
        if self.batch_sampler is None:
            return StreamSource(self.dataset, self.collate_fn, self.batch_size, self.drop_last)
        return MapSource(self.dataset, self.collate_fn)

    def _make_pool(self) -> Pool:
        init_fn = self.worker_init_fn if self.num_workers else None
        workers = [
            self.parts.worker(self._make_source(), number, self.num_workers, init_fn)
            for number in range(self.num_workers or 1)
        ]
        if self.num_workers and self.worker_type == "process":
            return self.parts.process_pool(workers, self.multiprocessing_context)
        return self.parts.thread_pool(workers)

    def _cut_short(self, reason: str) -> None:
        for iterator in list(self._iterators):
            iterator.cut_short(reason)

    def close(self) -> None:
        """Stop every worker, for good. Iterators that are part-way through raise from now on."""
        self._closed = True
        lifecycle.stop(list(self._pools))
        self._cut_short("the loader was closed before this epoch ended")
        self._persistent = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()
