"""The two kinds of dataset, and how a dataset learns which worker is reading it."""

import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

T_co = TypeVar("T_co", covariant=True)


class Dataset(Generic[T_co]):
    """A map-style dataset. Any object with `__getitem__` and `__len__` works too."""

    def __getitem__(self, index: Any) -> T_co:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")


class IterableDataset(Generic[T_co]):
    """A stream of samples. Every worker iterates it, so split it by `get_worker_info()`."""

    def __iter__(self) -> Iterator[T_co]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")


def is_iterable_style(dataset: Any) -> bool:
    return (
        isinstance(dataset, IterableDataset)
        or is_framework_stream(dataset)
        or not hasattr(dataset, "__getitem__")
    )


def is_framework_stream(dataset: Any) -> bool:
    """Recognise a framework's IterableDataset by name, because it inherits `__getitem__`."""
    names = (base.__name__ for base in type(dataset).__mro__)
    return not isinstance(dataset, IterableDataset) and "IterableDataset" in names


def is_torch_stream(dataset: Any) -> bool:
    data = sys.modules.get("torch.utils.data")
    return data is not None and isinstance(dataset, data.IterableDataset)


@dataclass(frozen=True)
class WorkerInfo:
    id: int
    num_workers: int
    seed: int
    dataset: Any


_of_thread = threading.local()
_of_process: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """The calling worker's identity, or None outside a worker."""
    return getattr(_of_thread, "info", _of_process)


def set_worker_info(info: WorkerInfo | None, *, whole_process: bool) -> None:
    global _of_process
    _of_thread.info = info
    if whole_process:
        _of_process = info
