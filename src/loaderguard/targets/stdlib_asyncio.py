"""The plainest loader for `async for`, which reads in asyncio's default executor."""

from __future__ import annotations

import asyncio
import collections
from typing import Any, AsyncIterator

from ..adapter import Adapter
from ..contract import Contract
from .built_in import BuiltIn, Recipe
from .stdlib_shared import batches_of, read_from


class OnAsyncio:
    def __init__(self, dataset: Any, size: int, workers: int) -> None:
        self.dataset, self.size, self.workers = dataset, size, workers

    async def __aiter__(self) -> AsyncIterator[list[Any]]:
        loop = asyncio.get_running_loop()
        pending: collections.deque[Any] = collections.deque()
        try:
            for indices in batches_of(len(self.dataset), self.size):
                pending.append(loop.run_in_executor(None, read_from, self.dataset, indices))
                if len(pending) > self.workers:
                    yield await pending.popleft()
            while pending:
                yield await pending.popleft()
        finally:
            for future in pending:
                future.cancel()


def make_loader(dataset: Any, batch_size: int, num_workers: int) -> Any:
    return OnAsyncio(dataset, batch_size, max(1, num_workers))


class AsyncioAdapter(Adapter):
    contract = Contract(independent_iterators=True)
    factory = make_loader


TARGET = BuiltIn(
    name="asyncio",
    adapter="AsyncioAdapter",
    module="asyncio",
    factory="asyncio.AbstractEventLoop",
    recipe=Recipe(embeds=("stdlib_shared.py", "stdlib_asyncio.py")),
)
