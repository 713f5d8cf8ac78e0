"""DataLoader: checks the arguments and puts the parts together."""

import warnings
import weakref
from collections.abc import Callable, Iterable, Mapping, Sized
from dataclasses import dataclass
from multiprocessing.context import BaseContext
from typing import Any, ClassVar, Literal, Self

from . import arguments, lifecycle
from .arguments import Seed, refuse
from .collate import default_collate, default_convert
from .datasets import is_framework_stream, is_iterable_style
from .epoch import Epoch, InlineEpoch
from .errors import StoppedError
from .iterator import BatchIterator
from .lifecycle import Lease
from .pool import Pool
from .processes import ProcessPool, as_context
from .samplers import BatchSampler, RandomSampler, SequentialSampler
from .schedule import Plan, Schedule
from .sources import MapSource, Source, StreamSource
from .threads import ThreadPool
from .worker import Worker

_FRAMEWORK_STREAM = (
    "this dataset derives from another package's IterableDataset. Unless it splits itself by "
    "loaderguard.loader.get_worker_info(), every worker will yield every sample."
)


@dataclass(frozen=True)
class Parts:
    """The classes that a loader is made of. A subclass swaps one by setting `parts`."""

    epoch: type[Epoch] = Epoch
    worker: type[Worker] = Worker
    thread_pool: type[ThreadPool] = ThreadPool
    process_pool: type[ProcessPool] = ProcessPool
    lease: type[Lease[Any]] = Lease


class DataLoader:
    """Batches of numpy arrays, with the arguments of `torch.utils.data.DataLoader`.

    Three are new: `seed` fixes the shuffle and the workers' random streams, `worker_type` chooses
    processes or threads, and `prefetch_thread` reads ahead on one thread when `num_workers` is 0.
    """

    parts: ClassVar[Parts] = Parts()

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], object] | None = None,
        multiprocessing_context: BaseContext | str | None = None,
        generator: Seed = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        in_order: bool = True,
        seed: int | None = None,
        worker_type: Literal["process", "thread"] = "process",
        prefetch_thread: bool = False,
    ) -> None:
        self.dataset = dataset
        self.batch_size = (
            None if batch_size is None else arguments.whole_number("batch_size", batch_size, 1)
        )
        self.drop_last = arguments.flag("drop_last", drop_last)
        self.num_workers = arguments.whole_number("num_workers", num_workers, 0)
        self.timeout = arguments.seconds("timeout", timeout)
        self.worker_init_fn = worker_init_fn
        self.multiprocessing_context = as_context(multiprocessing_context)
        self.prefetch_factor = (
            2
            if prefetch_factor is None
            else arguments.whole_number("prefetch_factor", prefetch_factor, 1)
        )
        self.persistent_workers = arguments.flag("persistent_workers", persistent_workers)
        self.in_order = arguments.flag("in_order", in_order)
        self.worker_type = worker_type
        self.prefetch_thread = arguments.flag("prefetch_thread", prefetch_thread)
        for name, function in (("collate_fn", collate_fn), ("worker_init_fn", worker_init_fn)):
            if function is not None:
                arguments.function(name, function)
        self._check_workers(prefetch_factor)
        if arguments.flag("pin_memory", pin_memory):
            warnings.warn("pin_memory has no effect: batches are numpy arrays", stacklevel=2)

        self.sampler, self.batch_sampler = sampler, batch_sampler
        self._schedule = self._make_schedule(
            arguments.flag("shuffle", shuffle or False), generator, seed
        )
        self._batched = self.batch_size is not None or batch_sampler is not None
        self.collate_fn = collate_fn or (default_collate if self._batched else default_convert)

        self._closed = False
        self._persistent: Lease[Pool] | None = None
        self._pools: weakref.WeakSet[Pool] = weakref.WeakSet()
        self._iterators: weakref.WeakSet[BatchIterator] = weakref.WeakSet()

    def _check_workers(self, prefetch_factor: int | None) -> None:
        if self.worker_type not in ("process", "thread"):
            raise ValueError(f"worker_type must be 'process' or 'thread', not {self.worker_type!r}")
        if self.num_workers:
            refuse(
                "with num_workers > 0: workers prefetch already",
                prefetch_thread=self.prefetch_thread,
            )
        elif not self.prefetch_thread:
            refuse(
                "with num_workers=0 and no prefetch_thread",
                prefetch_factor=prefetch_factor is not None,
                persistent_workers=self.persistent_workers,
                timeout=self.timeout,
            )
        if not self.num_workers or self.worker_type == "thread":
            refuse("without worker processes", multiprocessing_context=self.multiprocessing_context)

    def _make_schedule(self, shuffle: bool, generator: Seed, seed: int | None) -> Schedule:
        if seed is not None:
            refuse("with seed", generator=generator is not None)
        source = (
            arguments.as_generator(generator)
            if seed is None
            else arguments.as_generator(seed, "seed")
        )
        self._is_stream = is_iterable_style(self.dataset)
        self._check_sampling(shuffle)
        shuffler = RandomSampler(self.dataset, generator=0) if shuffle else None
        if self.batch_sampler is not None:
            self.batch_size = None
        elif not self._is_stream:
            if self.sampler is None:
                self.sampler = SequentialSampler(self.dataset) if shuffler is None else shuffler
            if self.batch_size is not None:
                self.batch_sampler = BatchSampler(self.sampler, self.batch_size, self.drop_last)
        layout = {
            "batch_size": self.batch_size,
            "drop_last": self.drop_last,
            "shuffle": shuffle,
            "streams": max(1, self.num_workers) if self._is_stream else 0,
        }
        batches = self.sampler if self.batch_sampler is None else self.batch_sampler
        return Schedule(self.dataset, batches, int(source.integers(2**62)), shuffler, layout)

    def _check_sampling(self, shuffle: bool) -> None:
        given = {
            "sampler": self.sampler is not None,
            "batch_sampler": self.batch_sampler is not None,
        }
        for name, is_given in given.items():
            if is_given and not hasattr(getattr(self, name), "__iter__"):
                raise TypeError(f"{name} must be iterable, not {getattr(self, name)!r}")
        if self._is_stream:
            if not isinstance(self.dataset, Iterable):
                raise TypeError(
                    f"dataset must have __getitem__ or __iter__, not be {self.dataset!r}"
                )
            refuse("with an iterable dataset, which sets its own order", shuffle=shuffle, **given)
            if self.num_workers > 1 and is_framework_stream(self.dataset):
                warnings.warn(_FRAMEWORK_STREAM, stacklevel=4)
        elif not any(given.values()) and not isinstance(self.dataset, Sized):
            raise TypeError("dataset needs __len__, unless there is a sampler")
        if given["batch_sampler"]:
            refuse(
                "with batch_sampler",
                batch_size=self.batch_size != 1,
                shuffle=shuffle,
                sampler=given["sampler"],
                drop_last=self.drop_last,
            )
        if given["sampler"]:
            refuse("with sampler", shuffle=shuffle)
        if self.batch_size is None:
            refuse("with batch_size=None", drop_last=self.drop_last)

    def __len__(self) -> int:
        return len(self._schedule)

    def set_epoch(self, epoch: int) -> None:
        """Set the next epoch's number here, in the samplers and in every copy of the dataset."""
        self._schedule.set_epoch(arguments.whole_number("epoch", epoch, 0))

    def state_dict(self) -> dict[str, Any]:
        """The latest iterator's position. After a finished epoch, it is the start of the next."""
        return self._schedule.state_dict()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Make the next `iter()` resume. A state that does not fit raises and changes nothing."""
        self._schedule.load_state_dict(state_dict)

    def __iter__(self) -> BatchIterator:
        if self._closed:
            raise StoppedError("the loader is closed")
        plan = self._schedule.next_plan()
        if self.num_workers or self.prefetch_thread:
            iterator = self._iterate_in_background(plan)
        else:
            iterator = BatchIterator(InlineEpoch(self._make_source(), plan), None)
        iterator.count_batches = self._schedule.__len__
        self._iterators.add(iterator)
        return iterator

    def _iterate_in_background(self, plan: Plan) -> BatchIterator:
        if self.persistent_workers:
            self._invalidate("a newer iterator has taken over the persistent workers")
        lease = self._persistent
        is_new = lease is None or lease.part.halted
        if lease is None or is_new:
            lease = self.parts.lease(self._make_pool())
            self._pools.add(lease.part)
        epoch = self.parts.epoch(
            lease.part,
            plan,
            prefetch=self.prefetch_factor,
            in_order=self.in_order,
            timeout=self.timeout,
        )
        try:
            if is_new:
                lease.part.start()
            epoch.start()
        except BaseException:
            lease.close()
            raise
        if self.persistent_workers:
            self._persistent = lease
        return BatchIterator(epoch, lease)

    def _make_source(self) -> Source:
        if self._is_stream:
            return StreamSource(self.dataset, self.collate_fn, self.batch_size, self.drop_last)
        return MapSource(self.dataset, self.collate_fn, batched=self._batched)

    def _make_pool(self) -> Pool:
        init_fn = self.worker_init_fn if self.num_workers else None
        workers = [
            self.parts.worker(
                self._make_source(), number, self.num_workers, init_fn, bool(self.timeout)
            )
            for number in range(self.num_workers or 1)
        ]
        if self.num_workers and self.worker_type == "process":
            return self.parts.process_pool(workers, self.multiprocessing_context)
        return self.parts.thread_pool(workers)

    def _invalidate(self, reason: str) -> None:
        for iterator in list(self._iterators):
            iterator.invalidate(reason)

    def close(self) -> None:
        """Stop every worker permanently. Unfinished iterators raise from now on."""
        self._closed = True
        lifecycle.stop(list(self._pools))
        self._invalidate("the loader was closed before this epoch ended")
        self._persistent = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()
