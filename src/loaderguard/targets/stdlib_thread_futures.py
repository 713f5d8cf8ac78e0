"""The plainest loader on a `ThreadPoolExecutor`. Its bugs are those that the pool passes on."""

from __future__ import annotations

import functools
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Iterator

from ..adapter import Adapter
from ..contract import Contract
from .built_in import BuiltIn, Recipe
from .stdlib_shared import read_from, through_a_window


class OnThreadFutures:
    def __init__(self, dataset: Any, size: int, workers: int) -> None:
        self.dataset, self.size, self.workers = dataset, size, workers

    def __iter__(self) -> Iterator[list[Any]]:
        executor = ThreadPoolExecutor(self.workers)
        read = functools.partial(read_from, self.dataset)
        return through_a_window(executor, read, len(self.dataset), self.size, 2 * self.workers)


def make_loader(dataset: Any, batch_size: int, num_workers: int) -> Any:
    return OnThreadFutures(dataset, batch_size, max(1, num_workers))


class ThreadFuturesAdapter(Adapter):
    contract = Contract(independent_iterators=True)
    factory = make_loader


TARGET = BuiltIn(
    name="thread-futures",
    adapter="ThreadFuturesAdapter",
    module="concurrent",
    factory="concurrent.futures.thread.ThreadPoolExecutor",
    recipe=Recipe(embeds=("stdlib_shared.py", "stdlib_thread_futures.py")),
)
