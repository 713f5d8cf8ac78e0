"""The PyTorch-compatible iterator. As in PyTorch, it fixes the settings and owns the workers."""

import os
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import torch
import torch.distributed as dist
from torch.utils import data
from torch.utils.data import dataloader as torch_loader
from torch.utils.data._utils import pin_memory as torch_pin_memory

from . import arguments, lifecycle
from .base import BaseLoader, Parts
from .dataset_epoch import changes_for_copies, epoch_of
from .iterator import BatchIterator
from .processes import ProcessPool
from .sources import Source
from .torch_epoch import InlineTorchStream, TorchEpoch, TorchStream
from .torch_schedule import Settings, TorchSchedule
from .torch_worker import TorchWorker, collate_after_a_fork, enter_worker_process, prepare_pipe
from .worker import InfoHook

_IMPORTED_IN = os.getpid()


def _is_distributed() -> bool:
    return bool(dist.is_available() and dist.is_initialized())


def _draw_pipe_seed(generator: Any) -> int:
    seed = torch.empty((), dtype=torch.int64).random_(generator=generator)
    if _is_distributed():
        group = dist.new_group(backend="gloo")
        dist.broadcast(seed, src=0, group=group)
        dist.destroy_process_group(group)
    return int(seed)


class Engine(BaseLoader):
    """Runs one iterator's epochs. It is apart from the loader, whose subclasses own their names."""

    parts = Parts(epoch=TorchEpoch, worker=TorchWorker)
    _schedule: TorchSchedule

    def __init__(self, loader: Any, schedule: TorchSchedule) -> None:
        self.dataset, self.collate_fn = loader.dataset, loader.collate_fn
        is_forked = os.getpid() != _IMPORTED_IN
        if is_forked and not loader.num_workers and self.collate_fn is data.default_collate:
            self.collate_fn = collate_after_a_fork
        self.batch_size, self.drop_last = loader.batch_size, loader.drop_last
        self.index_sampler, self.generator = loader._index_sampler, loader.generator
        self.num_workers, self.worker_init_fn = loader.num_workers, loader.worker_init_fn
        self.multiprocessing_context = loader.multiprocessing_context
        # It is None if `num_workers` was raised after the construction.
        self.prefetch_factor = 2 if loader.prefetch_factor is None else loader.prefetch_factor
        self.persistent_workers = bool(loader.persistent_workers and loader.num_workers)
        self.timeout, self.in_order = loader.timeout, loader.in_order
        self._is_stream = loader._dataset_kind == torch_loader._DatasetKind.Iterable
        self._batched = loader._auto_collation
        self._schedule = schedule
        self._workers_epoch = epoch_of(self.dataset)
        self._own_nothing()

    def configure(self) -> TorchSchedule:
        """Give these settings to the schedule, which all iterators of one loader share."""
        settings = Settings(
            index_sampler=self.index_sampler,
            is_batched=self._batched,
            generator=self.generator,
            num_workers=self.num_workers,
            persistent=self.persistent_workers,
            has_workers=self._persistent is not None,
            rank=dist.get_rank() if _is_distributed() else 0,
            world_size=dist.get_world_size() if _is_distributed() else 1,
            draw_pipe_seed=_draw_pipe_seed if isinstance(self.dataset, data.IterDataPipe) else None,
        )
        layout = {"face": "torch", "batch_size": self.batch_size, "drop_last": self.drop_last}
        batches = None if self._is_stream else self.index_sampler
        self._schedule.configure(self.dataset, batches, layout, settings)
        return self._schedule

    def start_epoch(self) -> Iterator[Any]:
        if self.num_workers:
            arguments.whole_number("prefetch_factor", self.prefetch_factor, 1)
        else:
            arguments.refuse("with num_workers=0", timeout=self.timeout)
        return iter(()) if self.configure().takes_an_empty_pass() else iter(self)

    def processes(self) -> list[Any]:
        pools = [pool for pool in self._pools if isinstance(pool, ProcessPool) and not pool.halted]
        return [child.process for pool in pools for child in pool.children]

    def stop_workers(self) -> None:
        lifecycle.stop(list(self._pools))
        self._invalidate("_shutdown_workers() was called before this epoch ended")
        lifecycle.wait_for_reads(self._pools)

    def _update_copies(self) -> dict[str, int] | None:
        epoch, is_told = epoch_of(self.dataset), self._schedule.dataset_version()
        is_missed = epoch != self._workers_epoch and is_told == self._workers_have
        self._workers_epoch = epoch
        if is_missed and changes_for_copies(self.dataset) != {}:
            warnings.warn(
                "as in PyTorch, the dataset's own set_epoch does not reach persistent workers. "
                "The loader's set_epoch does.",
                stacklevel=1,
            )
        return super()._update_copies()

    def _make_source(self) -> Source:
        settings, draws = self._schedule.settings, self._schedule.draws
        if not self.num_workers:
            prepare_pipe(self.dataset, draws.pipe_seed, (settings.world_size, settings.rank))
        if not self._is_stream:
            return super()._make_source()
        size = getattr(self.index_sampler, "batch_size", None) or self.batch_size or 1
        given = self.dataset, self.collate_fn, size if self._batched else None, self.drop_last
        if self.num_workers:
            return TorchStream(*given)
        source = InlineTorchStream(*given)
        source.draws = draws
        return source

    def _worker_info_hook(self) -> InfoHook:
        return enter_worker_process


def _pinner(loader: Any) -> Callable[[Any], Any] | None:
    if not loader.pin_memory:
        return None
    accelerator = getattr(torch, "accelerator", torch.cuda)
    if accelerator.is_available() and not torch.backends.mps.is_available():
        return torch_pin_memory.pin_memory  # type: ignore[no-any-return]
    warnings.warn("'pin_memory' is set, but no accelerator is found to pin for", stacklevel=2)
    return None


def _refused(name: str) -> property:
    """A part of PyTorch's machinery that we lack. To set it must not pass without an effect."""

    def refuse(*_: object) -> NoReturn:
        raise AttributeError(
            f"{name} is private to PyTorch's own iterator, and loaderguard's works without it. "
            "Use torch.utils.data.DataLoader for code that needs it."
        )

    return property(refuse, refuse)


class Batches(torch_loader._BaseDataLoaderIter):  # type: ignore[misc]
    """Derives from PyTorch's iterators only for `isinstance`, and runs none of their machinery."""

    _sampler_iter = _refused("_sampler_iter")
    _dataset_fetcher = _refused("_dataset_fetcher")
    _index_queues = _refused("_index_queues")
    _data_queue = _refused("_data_queue")

    def __init__(self, loader: Any, engine: Engine) -> None:
        self.engine = engine
        self._pin = _pinner(loader)
        self._dataset, self._dataset_kind = engine.dataset, loader._dataset_kind
        self._index_sampler, self._collate_fn = engine.index_sampler, engine.collate_fn
        self._auto_collation, self._drop_last = loader._auto_collation, engine.drop_last
        self._num_workers, self._persistent_workers = engine.num_workers, engine.persistent_workers
        self._pin_memory, self._timeout = self._pin is not None, engine.timeout
        self._start(loader)

    def _start(self, loader: Any) -> None:
        self._IterableDataset_len_called = loader._IterableDataset_len_called
        self._num_yielded = 0
        self._batches = self.engine.start_epoch()

    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        if not self.engine.persistent_workers:
            raise NotImplementedError("_reset needs persistent workers here. Call iter(loader).")
        # PyTorch's workers read every batch that was asked for, which advances their state.
        if isinstance(self._batches, BatchIterator):
            self._batches.drain()
        self.engine.generator = loader.generator
        self._start(loader)

    def __bool__(self) -> bool:
        return True

    def _next_data(self) -> Any:
        batch = next(self._batches)
        return batch if self._pin is None else self._pin(batch)

    def __next__(self) -> Any:
        batch = self._next_data()
        self._num_yielded += 1
        promised = self._IterableDataset_len_called
        if promised is not None and self._num_yielded == promised + 1:
            message = f"the IterableDataset has given more than its length of {promised}"
            warnings.warn(f"{message}. Does it split itself among the workers?", stacklevel=2)
        return batch


class InlineBatches(Batches, torch_loader._SingleProcessDataLoaderIter):  # type: ignore[misc]
    pass


class WorkerBatches(Batches, torch_loader._MultiProcessingDataLoaderIter):  # type: ignore[misc]
    def _start(self, loader: Any) -> None:
        super()._start(loader)
        self._prefetch_factor = self.engine.prefetch_factor
        self._workers = self.engine.processes()
        self._shutdown = False
        for process in filter(None, self._workers):
            process.terminate = process._popen.kill  # Our workers ignore SIGTERM.

    def _shutdown_workers(self) -> None:
        self._shutdown = True
        self.engine.stop_workers()

    def __del__(self) -> None:
        """The workers stop when their lease goes, so PyTorch's finaliser must not run."""
