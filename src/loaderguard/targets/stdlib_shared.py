"""What the bare loaders on the standard library's pools have in common."""

from __future__ import annotations

import collections
from typing import Any, Iterator

_in_this_worker: dict[str, Any] = {}


def batches_of(length: int, size: int) -> Iterator[range]:
    return (range(start, min(start + size, length)) for start in range(0, length, size))


def read_from(dataset: Any, indices: range) -> list[Any]:
    return [dataset[index] for index in indices]


def hold(dataset: Any) -> None:
    _in_this_worker["dataset"] = dataset


def read(indices: range) -> list[Any]:
    return read_from(_in_this_worker["dataset"], indices)


def through_a_window(executor: Any, task: Any, length: int, size: int, ahead: int) -> Iterator[Any]:
    """One epoch, with a few batches submitted ahead of the one that is taken."""
    pending: collections.deque[Any] = collections.deque()
    with executor:
        for indices in batches_of(length, size):
            pending.append(executor.submit(task, indices))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
