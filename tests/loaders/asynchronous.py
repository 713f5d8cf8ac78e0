"""Loaders that have `__aiter__`."""

import asyncio
import contextlib

from sound import index_batches, read


async def in_a_generator(dataset, batch_size):
    for indices in index_batches(dataset, batch_size):
        await asyncio.sleep(0)
        yield read(dataset, indices)


class Prefetches:
    def __init__(self, dataset, batch_size):
        self.dataset, self.batches = dataset, index_batches(dataset, batch_size)

    async def fill(self, out):
        loop = asyncio.get_running_loop()
        try:
            for indices in self.batches:
                await out.put(await loop.run_in_executor(None, self.read, indices))
            await out.put(None)
        except Exception as error:
            await out.put(error)

    def read(self, indices):
        try:
            return read(self.dataset, indices)
        except StopIteration as error:  # A future cannot hold this one.
            raise RuntimeError from error

    async def stop(self, task):
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task

    async def __aiter__(self):
        out = asyncio.Queue(2)
        task = asyncio.ensure_future(self.fill(out))
        try:
            while True:
                item = await out.get()
                if item is None:
                    return
                if isinstance(item, Exception):
                    raise item
                yield item
        finally:
            await self.stop(task)


class AwaitsItsProducer(Prefetches):
    async def stop(self, task):
        await task


class LeavesItsTask(Prefetches):
    tasks = []  # noqa: RUF012 - a registry, as the documentation of asyncio advises

    async def stop(self, task):
        self.tasks.append(task)


class CountsBeforeItWaits(Prefetches):
    """A cancelled wait costs it a batch."""

    def __aiter__(self):
        self.rest = iter(self.batches)
        return self

    async def __anext__(self):
        indices = next(self.rest, None)
        if indices is None:
            raise StopAsyncIteration
        return await asyncio.get_running_loop().run_in_executor(None, self.read, indices)
