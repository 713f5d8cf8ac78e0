"""The numpy loader: checks the arguments and builds the schedule."""

import warnings
from collections.abc import Callable, Iterable, Sized
from multiprocessing.context import BaseContext
from types import GenericAlias
from typing import Any, Literal

from . import arguments, torch_interop
from .arguments import Seed, refuse
from .base import BaseLoader, Parts
from .collate import default_collate, default_convert
from .datasets import is_framework_stream, is_iterable_style, is_torch_stream
from .global_state import is_torch_generator
from .processes import as_context
from .samplers import BatchSampler, RandomSampler, SequentialSampler
from .schedule import Schedule
from .worker import InfoHook

__all__ = ["DataLoader", "Parts"]

_FRAMEWORK_STREAM = (
    "this dataset derives from another package's IterableDataset. Unless it splits itself by "
    "loaderguard.loader.get_worker_info(), every worker will yield every sample."
)


class DataLoader(BaseLoader):
    """Batches of numpy arrays, with the arguments of `torch.utils.data.DataLoader`.

    Four are new: `seed` fixes the shuffle and the workers' random streams, `worker_type` chooses
    processes or threads, and `prefetch_thread` reads ahead on one thread when `num_workers` is 0.
    With `dataset_hooks` it calls the dataset's `on_epoch_begin`, `on_epoch_end` and `reopen`.
    """

    def __class_getitem__(cls, sample: Any) -> GenericAlias:
        """Code written for PyTorch says `DataLoader[Sample]`."""
        return GenericAlias(cls, sample)

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool | None = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], object] | None = None,
        multiprocessing_context: BaseContext | str | None = None,
        generator: Seed = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool | None = False,
        pin_memory_device: str = "",
        in_order: bool = True,
        seed: int | None = None,
        worker_type: Literal["process", "thread"] = "process",
        prefetch_thread: bool = False,
        dataset_hooks: bool = False,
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
        self.persistent_workers = arguments.flag("persistent_workers", persistent_workers or False)
        self.in_order = arguments.flag("in_order", in_order)
        self.worker_type = worker_type
        self.prefetch_thread = arguments.flag("prefetch_thread", prefetch_thread)
        self.dataset_hooks = arguments.flag("dataset_hooks", dataset_hooks)
        for name, function in (("collate_fn", collate_fn), ("worker_init_fn", worker_init_fn)):
            if function is not None:
                arguments.function(name, function)
        self._check_workers(prefetch_factor)
        self.generator = generator
        self.pin_memory = arguments.flag("pin_memory", pin_memory or False)
        self.pin_memory_device = pin_memory_device
        if self.pin_memory:
            warnings.warn("pin_memory has no effect: batches are numpy arrays", stacklevel=2)

        self.sampler, self.batch_sampler = sampler, batch_sampler
        self._schedule = self._make_schedule(
            arguments.flag("shuffle", shuffle or False), generator, seed
        )
        self._batched = self.batch_size is not None or batch_sampler is not None
        self.collate_fn = collate_fn or (default_collate if self._batched else default_convert)

        self._own_nothing()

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
        torch_generator = generator if is_torch_generator(generator) else None
        return Schedule(
            self.dataset, batches, int(source.integers(2**62)), shuffler, layout, torch_generator
        )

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
            if (
                self.num_workers > 1
                and is_framework_stream(self.dataset)
                and not is_torch_stream(self.dataset)
            ):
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

    def _worker_info_hook(self) -> InfoHook | None:
        return torch_interop.info_hook(self.worker_type == "process", self._is_stream)

    def __len__(self) -> int:
        return len(self._schedule)
