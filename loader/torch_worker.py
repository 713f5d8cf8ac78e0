"""What makes one of our workers a PyTorch worker: its identity, its seeds and its collation."""

import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch.utils import data
from torch.utils.data import graph_settings
from torch.utils.data._utils import collate as torch_collate
from torch.utils.data._utils import worker as torch_worker

from .collate import LARGE, Allocate
from .datasets import WorkerInfo
from .errors import Failure
from .messages import Begin, Fetch, Outcome
from .pickling import is_dense
from .random_states import ChangeTracker
from .torch_epoch import WorkerSetup
from .worker import Worker

_PIPES = (data.IterDataPipe, data.MapDataPipe)
_TENSOR_DTYPES = frozenset(map(np.dtype, "?bBhilefdFD"))
_LEAST_IN_PARALLEL = 32768
"""PyTorch does an operation on fewer elements in the calling thread."""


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
    """`default_collate`'s entry for tensors."""

    def __init__(self, allocate: Allocate) -> None:
        self._allocate = allocate
        self._owner = os.getpid(), threading.get_ident()

    def __call__(self, batch: Any, *, collate_fn_map: Any = None) -> Any:
        first = batch[0]
        if type(first) is not torch.Tensor or not is_dense(first):
            return torch_collate.collate_tensor_fn(batch, collate_fn_map=collate_fn_map)
        # PyTorch's workers stack into the first's dtype, where a wider integer wraps around.
        # Rounding to float32 does no such harm, and programs rely on it.
        if first.dtype != torch.float32 and any(
            getattr(other, "dtype", None) != first.dtype for other in batch
        ):
            return torch.stack(batch, 0)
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
        traits = {type(sample) is np.ndarray and (sample.dtype, sample.shape) for sample in batch}
        if traits == {(first.dtype, first.shape)}:
            return torch.from_numpy(np.array(batch))
    return torch_collate.collate_numpy_array_fn(batch, collate_fn_map=collate_fn_map)


def collate_after_a_fork(batch: Any) -> Any:
    """`default_collate` for a forked child, whose main thread's OpenMP pool may have no threads."""
    table = {**torch_collate.default_collate_fn_map, torch.Tensor: _stack_on_a_new_thread}
    return torch_collate.collate(batch, collate_fn_map=table)


def _stack_on_a_new_thread(batch: Any, *, collate_fn_map: Any = None) -> Any:
    stack = torch_collate.default_collate_fn_map[torch.Tensor]
    if len(batch) * batch[0].numel() < _LEAST_IN_PARALLEL:
        return stack(batch, collate_fn_map=collate_fn_map)
    with ThreadPoolExecutor(1) as thread:  # OpenMP gives each thread a pool of its own.
        return thread.submit(stack, batch, collate_fn_map=collate_fn_map).result()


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


def prepare_pipe(pipe: Any, seed: int | None, shard: tuple[int, int] | None) -> None:
    if seed is not None:
        graph_settings.apply_random_seed(pipe, torch.Generator().manual_seed(seed))
    if shard is not None and isinstance(pipe, _PIPES):
        graph_settings.apply_sharding(pipe, *shard)


class TorchWorker(Worker):
    """Seeded once, as PyTorch's workers are. It reports its generators' states for a resume."""

    keeps_sharing = True
    is_daemon = True

    def process_name(self) -> None:
        """Programs parse a worker's number from the name that `multiprocessing` gives it."""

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
        prepare_pipe(self.source.dataset, setup.pipe_seed, shard)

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
