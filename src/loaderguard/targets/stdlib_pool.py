"""The plainest loader on `multiprocessing.Pool`. Its bugs are those that the pool passes on."""

from __future__ import annotations

import multiprocessing
from typing import Any, Iterator

from ..adapter import Adapter
from ..contract import Contract
from .built_in import BuiltIn, Recipe
from .stdlib_shared import batches_of, hold, read


class OnAPool:
    def __init__(self, dataset: Any, size: int, workers: int, method: str | None) -> None:
        self.dataset, self.size, self.workers, self.method = dataset, size, workers, method

    def __iter__(self) -> Iterator[list[Any]]:
        context = multiprocessing.get_context(self.method)
        with context.Pool(self.workers, hold, (self.dataset,)) as pool:
            yield from pool.imap(read, batches_of(len(self.dataset), self.size))


def make_loader(
    dataset: Any, batch_size: int, num_workers: int, multiprocessing_context: str | None = None
) -> Any:
    return OnAPool(dataset, batch_size, max(1, num_workers), multiprocessing_context)


class PoolAdapter(Adapter):
    contract = Contract(independent_iterators=True)
    factory = make_loader


TARGET = BuiltIn(
    name="multiprocessing-pool",
    adapter="PoolAdapter",
    module="multiprocessing",
    factory="multiprocessing.pool.Pool",
    recipe=Recipe(embeds=("stdlib_shared.py", "stdlib_pool.py")),
)
