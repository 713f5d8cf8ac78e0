"""What every loader does with its settings: start epochs, own their workers, save and close."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from multiprocessing.context import BaseContext
from typing import Any, ClassVar, Self

from . import arguments, lifecycle
from .dataset_epoch import changes_for_copies
from .epoch import Epoch, InlineEpoch
from .errors import StoppedError
from .iterator import BatchIterator
from .lifecycle import Lease, WeakGroup
from .pool import Pool
from .processes import ProcessPool
from .schedule import Plan, Schedule
from .sources import MapSource, Source, StreamSource
from .threads import ThreadPool
from .worker import InfoHook, Worker


@dataclass(frozen=True)
class Parts:
    """The classes that a loader is made of. A subclass swaps one by setting `parts`."""

    epoch: type[Epoch] = Epoch
    worker: type[Worker] = Worker
    thread_pool: type[ThreadPool] = ThreadPool
    process_pool: type[ProcessPool] = ProcessPool
    lease: type[Lease[Any]] = Lease


class BaseLoader:
    """A subclass sets the attributes below. They are read at the start of each epoch."""

    parts: ClassVar[Parts] = Parts()

    dataset: Any
    batch_size: int | None
    drop_last: bool
    collate_fn: Callable[[Any], Any]
    num_workers: int
    worker_init_fn: Callable[[int], object] | None
    multiprocessing_context: BaseContext | None
    prefetch_factor: int
    persistent_workers: bool
    timeout: float
    in_order = True
    worker_type = "process"
    prefetch_thread = False
    dataset_hooks = False
    _schedule: Schedule
    _is_stream: bool
    _batched: bool
    _closed = False
    _workers_have: object = None
    """The schedule's `dataset_version` when the workers were last given an epoch."""

    def _own_nothing(self) -> None:
        self._persistent: Lease[Pool] | None = None
        self._pools: WeakGroup[Pool] = WeakGroup()
        self._iterators: WeakGroup[BatchIterator] = WeakGroup()

    def __getstate__(self) -> dict[str, Any]:
        """A copy has the settings and the position, but none of the workers."""
        state = {**vars(self), "_schedule": copy.copy(self._schedule)}
        return state | dict.fromkeys(("_persistent", "_pools", "_iterators"))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._own_nothing()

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
        self._require_open()
        lifecycle.wait_for_reads()  # They may be writing what this epoch will read.
        if begin := self._hook("on_epoch_begin"):
            begin()
        plan = self._schedule.next_plan()
        if self.num_workers or self.prefetch_thread:
            iterator = self._iterate_in_background(plan)
        else:
            iterator = BatchIterator(InlineEpoch(self._make_source(), plan), None)
        iterator.count_batches = self._schedule.__len__
        iterator.on_end = self._hook("on_epoch_end")
        self._iterators.add(iterator)
        self._require_open()
        return iterator

    def _hook(self, name: str) -> Callable[[], object] | None:
        """The epoch's hooks run in the consumer's thread, so their errors are simply raised."""
        return getattr(self.dataset, name, None) if self.dataset_hooks else None

    def _require_open(self) -> None:
        """Call this after registering something that another thread's `close` may have missed."""
        if self._closed:
            raise StoppedError("the loader is closed") from None

    def _iterate_in_background(self, plan: Plan) -> BatchIterator:
        if self.persistent_workers:
            self._invalidate("a newer iterator has taken over the persistent workers")
        plan = replace(plan, dataset_changes=self._update_copies())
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
            self._require_open()
            if is_new:
                lease.part.start()
            epoch.start()
        except BaseException as error:
            lease.close()
            if isinstance(error, Exception):
                self._require_open()  # A concurrent `close` explains the error better.
            raise
        if self.persistent_workers:
            self._persistent = lease
        return BatchIterator(epoch, lease)

    def _update_copies(self) -> dict[str, int] | None:
        """After a `set_epoch`, return what persistent workers must change, or else stop them."""
        lease, version = self._persistent, self._schedule.dataset_version()
        is_stale, self._workers_have = version != self._workers_have, version
        if lease is None or not is_stale or not isinstance(lease.part, ProcessPool):
            return None
        changes = changes_for_copies(self.dataset)
        if changes is None:
            lease.close()
            lifecycle.wait_for_reads([lease.part])
        return changes

    def _make_source(self) -> Source:
        if self._is_stream:
            return StreamSource(self.dataset, self.collate_fn, self.batch_size, self.drop_last)
        return MapSource(self.dataset, self.collate_fn, batched=self._batched)

    def _make_pool(self) -> Pool:
        init_fn = self.worker_init_fn if self.num_workers else None
        hook = self._worker_info_hook() if self.num_workers else None
        workers = [
            self.parts.worker(
                self._make_source(),
                number,
                self.num_workers,
                init_fn,
                bool(self.timeout),
                info_hook=hook,
                reopens=self._hook("reopen") is not None,
            )
            for number in range(self.num_workers or 1)
        ]
        if self.num_workers and self.worker_type == "process":
            return self.parts.process_pool(workers, self.multiprocessing_context)
        return self.parts.thread_pool(workers)

    def _worker_info_hook(self) -> InfoHook | None:
        return None

    def _invalidate(self, reason: str) -> None:
        for iterator in list(self._iterators):
            iterator.invalidate(reason)

    def close(self) -> None:
        """Stop every worker permanently. Unfinished iterators raise from now on."""
        self._closed = True
        lifecycle.stop(list(self._pools))
        self._invalidate("the loader was closed before this epoch ended")
        self._persistent = None
        lifecycle.wait_for_reads(self._pools)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()
