"""PyTorch's DataLoader over our workers and transport. Changing the import is the migration.

This is the only module of the loader that imports PyTorch or uses its private names. Each private
name has a test in tests/frameworks/test_torch_private_names.py.
"""

import functools
import os
import random
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Generic

import numpy as np
import torch
import torch.distributed as dist
from torch.utils import data
from torch.utils.data import graph_settings
from torch.utils.data._utils import collate as torch_collate
from torch.utils.data._utils import pin_memory as torch_pin_memory
from torch.utils.data._utils import worker as torch_worker

from . import arguments
from .base import BaseLoader, Parts
from .collate import LARGE, Allocate
from .datasets import T_co, WorkerInfo
from .errors import Failure
from .lifecycle import Lease
from .messages import Begin, Fetch, Outcome
from .pickling import is_dense
from .pool import Pool
from .random_states import ChangeTracker
from .sources import Source
from .torch_schedule import Settings, TorchEpoch, TorchSchedule, WorkerSetup
from .worker import InfoHook, Worker

__all__ = ["DataLoader"]

_PIPES = (data.IterDataPipe, data.MapDataPipe)
_TENSOR_DTYPES = frozenset(map(np.dtype, "?bBhilefdFD"))


def __getattr__(name: str) -> Any:
    """The rest of `torch.utils.data`, so that a whole import line can move here."""
    if name.startswith("_") or name not in data.__all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(data, name)


def _as_torch_info(info: WorkerInfo) -> Any:
    return torch_worker.WorkerInfo(
        id=info.id, num_workers=info.num_workers, seed=info.seed, dataset=info.dataset
    )


def enter_worker_process(info: WorkerInfo, allocate: Allocate) -> None:
    """Make PyTorch treat this process as a worker, but build batches in our shared memory."""
    torch_worker._worker_info = _as_torch_info(info)
    table = torch_collate.default_collate_fn_map
    current = table.get(torch.Tensor)
    if current is torch_collate.collate_tensor_fn or isinstance(current, _StackInSlot):
        table[torch.Tensor] = _StackInSlot(allocate)
    if table.get(np.ndarray) is torch_collate.collate_numpy_array_fn:
        table[np.ndarray] = _stack_arrays
    # A collate function with its own table would create a file of shared memory for each tensor.
    torch.UntypedStorage._new_shared = staticmethod(_new_private_storage)


def _new_private_storage(size: int, *, device: Any = "cpu") -> Any:
    return torch.UntypedStorage(size, device=device)


class _StackInSlot:
    """`default_collate`'s entry for tensors. Like PyTorch's, it stacks into the first's dtype."""

    def __init__(self, allocate: Allocate) -> None:
        self._allocate = allocate
        self._owner = os.getpid(), threading.get_ident()

    def __call__(self, batch: Any, *, collate_fn_map: Any = None) -> Any:
        first = batch[0]
        if type(first) is not torch.Tensor or not is_dense(first):
            return torch_collate.collate_tensor_fn(batch, collate_fn_map=collate_fn_map)
        shape = (len(batch), *first.shape)
        size = len(batch) * first.numel() * first.element_size()
        # The dataset's own threads and children must not touch the transport.
        if size >= LARGE and self._owner == (os.getpid(), threading.get_ident()):
            memory = self._allocate((size,), np.dtype(np.uint8))
            out = torch.frombuffer(memory, dtype=first.dtype).resize_(shape)
        else:
            out = first.new_empty(shape)
        return torch.stack(batch, 0, out=out)


def _stack_arrays(batch: Any, *, collate_fn_map: Any = None) -> Any:
    """`default_collate`'s entry for arrays. PyTorch's is slow for small ones."""
    first = batch[0]
    is_small = first.dtype in _TENSOR_DTYPES and first.nbytes * len(batch) < LARGE
    if is_small and isinstance((collate_fn_map or {}).get(torch.Tensor), _StackInSlot):
        traits = {type(each) is np.ndarray and (each.dtype, each.shape) for each in batch}
        if traits == {(first.dtype, first.shape)}:
            return torch.from_numpy(np.array(batch))
    return torch_collate.collate_numpy_array_fn(batch, collate_fn_map=collate_fn_map)


_of_thread = threading.local()


def enter_worker_thread(info: WorkerInfo, allocate: Allocate) -> None:
    """Give PyTorch's `get_worker_info` an answer for this thread. Other threads see no change."""
    _of_thread.info = _as_torch_info(info)
    torch_worker._loaderguard_thread = _of_thread
    # Datasets import the function by name, so it has to be changed in place.
    torch_worker.get_worker_info.__code__ = _get_worker_info.__code__


def _get_worker_info() -> Any:
    names = globals()  # These are the globals of PyTorch's module.
    return names["_worker_info"] or getattr(names["_loaderguard_thread"], "info", None)


def _prepare_pipe(pipe: Any, seed: int | None, shard: tuple[int, int] | None) -> None:
    if seed is not None:
        graph_settings.apply_random_seed(pipe, torch.Generator().manual_seed(seed))
    if shard is not None and isinstance(pipe, _PIPES):
        graph_settings.apply_sharding(pipe, *shard)


def _is_distributed() -> bool:
    return bool(dist.is_available() and dist.is_initialized())


def _draw_pipe_seed(generator: Any) -> int:
    seed = torch.empty((), dtype=torch.int64).random_(generator=generator)
    if _is_distributed():
        group = dist.new_group(backend="gloo")
        dist.broadcast(seed, src=0, group=group)
        dist.destroy_process_group(group)
    return int(seed)


class _TorchWorker(Worker):
    """Seeded once, as PyTorch's workers are. It reports its generators' states for a resume."""

    def _seed_epoch(self, request: Begin) -> None:
        setup: WorkerSetup = request.setup
        shard = None
        if not self._initialised:
            base = request.seed
            random.seed(base + self.id)
            torch.manual_seed(base + self.id)
            entropy = [self.id, base & 0xFFFFFFFF, base >> 32]
            np.random.seed(np.random.SeedSequence(entropy).generate_state(4))
            shard = self.num_workers * setup.world_size, self.id * setup.world_size + setup.rank
        _prepare_pipe(self.source.dataset, setup.pipe_seed, shard)

    def _seed_batch(self, number: int) -> None:
        pass

    def _prepare(self, request: Begin) -> None:
        is_first = not self._initialised
        super()._prepare(request)
        if is_first:
            self._tracker = ChangeTracker()
        self._tracker.restore(request.setup.random_states)

    def fetch(self, request: Fetch) -> Outcome:
        outcome = super().fetch(request)
        if isinstance(outcome, Failure) or self._setup_failure is not None:
            return outcome
        changes = self._tracker.changes()
        return outcome._replace(random_states=changes) if changes else outcome


class DataLoader(BaseLoader, data.DataLoader, Generic[T_co]):  # type: ignore[misc]
    """`torch.utils.data.DataLoader`, with `close()`, `set_epoch()` and `state_dict()` added."""

    parts = Parts(epoch=TorchEpoch, worker=_TorchWorker)
    _schedule: TorchSchedule

    # Lightning reads the signature to rebuild a loader, so it has to be PyTorch's own.
    @functools.wraps(data.DataLoader.__init__)  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._schedule = TorchSchedule()
        self._own_nothing()

    @property
    def _persistent(self) -> Lease[Pool] | None:
        """Lightning stops persistent workers by setting PyTorch's `_iterator` to None."""
        return self._iterator

    @_persistent.setter
    def _persistent(self, lease: Lease[Pool] | None) -> None:
        self._iterator = lease

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_iterator": None}

    def _configure(self) -> None:
        """Read the attributes anew, because subclasses replace even the batch sampler."""
        self._is_stream = isinstance(self.dataset, data.IterableDataset)
        self._batched = self.batch_sampler is not None
        batches = self.batch_sampler if self._batched else self.sampler
        lease, is_pipe = self._persistent, isinstance(self.dataset, data.IterDataPipe)
        # As in PyTorch, running persistent workers ignore a change of `num_workers`.
        is_running = self.num_workers and lease is not None and not lease.part.halted
        settings = Settings(
            generator=self.generator,
            num_workers=len(lease.part.workers) if lease and is_running else self.num_workers,
            persistent=bool(self.persistent_workers),
            has_workers=lease is not None,
            rank=dist.get_rank() if _is_distributed() else 0,
            world_size=dist.get_world_size() if _is_distributed() else 1,
            draw_pipe_seed=_draw_pipe_seed if is_pipe else None,
        )
        layout = {"face": "torch", "batch_size": self.batch_size, "drop_last": self.drop_last}
        self._schedule.configure(
            self.dataset, None if self._is_stream else batches, layout, settings
        )

    def set_epoch(self, epoch: int) -> None:
        self._configure()
        super().set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        self._configure()
        return super().state_dict()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        self._configure()
        super().load_state_dict(state_dict)
        self._persistent = None  # Those workers were seeded for another run.

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        return _Batches(self)

    def _start_epoch(self) -> Iterator[Any]:
        if self.num_workers:
            if self.prefetch_factor is None:  # `num_workers` was raised after the construction.
                self.prefetch_factor = 2
            arguments.whole_number("prefetch_factor", self.prefetch_factor, 1)
        else:
            arguments.refuse("with num_workers=0", timeout=self.timeout)
        self._configure()
        return super().__iter__()

    def _make_source(self) -> Source:
        if not self.num_workers:
            settings = self._schedule.settings
            shard = settings.world_size, settings.rank
            _prepare_pipe(self.dataset, self._schedule.draws.pipe_seed, shard)
        return super()._make_source()

    def _worker_info_hook(self) -> InfoHook:
        return enter_worker_process


def _pinner(loader: DataLoader[Any]) -> Callable[[Any], Any] | None:
    if not loader.pin_memory:
        return None
    accelerator = getattr(torch, "accelerator", torch.cuda)
    if accelerator.is_available() and not torch.backends.mps.is_available():
        return torch_pin_memory.pin_memory  # type: ignore[no-any-return]
    warnings.warn("'pin_memory' is set, but no accelerator is found to pin for", stacklevel=4)
    return None


class _Batches(Iterator[Any]):
    def __init__(self, loader: DataLoader[Any]) -> None:
        self._pin = _pinner(loader)
        self._resumed = loader if loader._schedule.resumes_part_way else None
        self._promised = loader._IterableDataset_len_called
        self._count = 0
        self._batches: Any = loader._start_epoch()

    def __len__(self) -> int:
        return len(self._batches)

    def __bool__(self) -> bool:
        return True

    def __next__(self) -> Any:
        resumed, self._resumed = self._resumed, None
        try:
            batch = next(self._batches)
        except StopIteration:
            if resumed is None:
                raise
            # Lightning saves after an epoch's last batch, and would count an empty epoch as one.
            self._batches = resumed._start_epoch()
            batch = next(self._batches)
        self._count += 1
        if self._promised is not None and self._count == self._promised + 1:
            message = f"the IterableDataset has given more than its length of {self._promised}"
            warnings.warn(f"{message}. Does it split itself among the workers?", stacklevel=2)
        return batch if self._pin is None else self._pin(batch)
