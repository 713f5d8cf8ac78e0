"""The plainest loader on a `ProcessPoolExecutor`. Its bugs are those that the pool passes on."""

from __future__ import annotations

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from typing import Any, Iterator

from ..adapter import Adapter
from ..contract import Contract
from .built_in import BuiltIn, Recipe
from .stdlib_shared import hold, read, through_a_window


class OnProcessFutures:
    def __init__(self, dataset: Any, size: int, workers: int, method: str | None) -> None:
        self.dataset, self.size, self.workers, self.method = dataset, size, workers, method

    def __iter__(self) -> Iterator[list[Any]]:
        context = multiprocessing.get_context(self.method)
        executor = ProcessPoolExecutor(self.workers, context, hold, (self.dataset,))
        return through_a_window(executor, read, len(self.dataset), self.size, 2 * self.workers)


def make_loader(
    dataset: Any, batch_size: int, num_workers: int, multiprocessing_context: str | None = None
) -> Any:
    return OnProcessFutures(dataset, batch_size, max(1, num_workers), multiprocessing_context)


class ProcessFuturesAdapter(Adapter):
    contract = Contract(independent_iterators=True)
    factory = make_loader


TARGET = BuiltIn(
    name="process-futures",
    adapter="ProcessFuturesAdapter",
    module="concurrent",
    factory="concurrent.futures.process.ProcessPoolExecutor",
    recipe=Recipe(embeds=("stdlib_shared.py", "stdlib_process_futures.py")),
)
