"""A dataset that is read a whole chunk at a time, modelled on libtorch's ChunkDataset."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol, Self

from . import arguments
from .arguments import Seed, as_generator
from .buffer import BatchBuffer
from .collate import default_collate
from .datasets import IterableDataset
from .errors import Failure, StoppedError
from .lifecycle import Lease, RunningThreads


class ChunkReader(Protocol):
    def chunk_count(self) -> int: ...

    def read_chunk(self, index: int) -> Iterable[Any]:
        """Several threads may call this at once."""


class Preloaders(RunningThreads):
    """One epoch's threads, and the buffer that they fill."""

    def __init__(
        self, reader: ChunkReader, order: Iterable[int], count: int, capacity: int
    ) -> None:
        super().__init__()
        self.buffer = BatchBuffer(capacity, writers=count)
        self._reader = reader
        self._unread = deque(order)
        self._count = count

    def start(self) -> None:
        for number in range(self._count):
            self.start_thread(threading.Thread(target=self._preload, name=f"preloader-{number}"))

    def _preload(self) -> None:
        try:
            while (chunk := self._read_next()) is not None and self.buffer.put(chunk):
                pass
        finally:
            self.buffer.writer_done()

    def _read_next(self) -> list[Any] | Failure | None:
        try:
            index = self._unread.popleft()
        except IndexError:
            return None
        try:
            return list(self._reader.read_chunk(index))
        except BaseException as error:
            return Failure(error)

    def halt(self) -> None:
        self.halted = True
        self._unread.clear()
        self.buffer.stop()  # This wakes any preloader that is waiting for room.


class ChunkDataset(IterableDataset[Any]):
    """Batches from chunks that `preloaders` threads read into a cache of `cache_size` samples.

    Iterating calls `reset()`. With `shuffle` the chunks are taken in a new order each epoch.
    """

    def __init__(
        self,
        reader: ChunkReader,
        batch_size: int = 1,
        *,
        preloaders: int = 1,
        cache_size: int = 2048,
        shuffle: bool = False,
        generator: Seed = None,
        collate_fn: Callable[[Any], Any] = default_collate,
    ) -> None:
        self._epoch: Lease[Preloaders] | None = None
        self._closed = False
        self.reader = reader
        self.batch_size = arguments.whole_number("batch_size", batch_size, 1)
        self.preloaders = arguments.whole_number("preloaders", preloaders, 1)
        # A cache smaller than a batch would be full before the consumer could take anything.
        self.cache_size = arguments.whole_number("cache_size", cache_size, self.batch_size)
        self.generator = as_generator(generator) if arguments.flag("shuffle", shuffle) else None
        self.collate_fn = collate_fn
        arguments.function("collate_fn", collate_fn)

    def reset(self) -> None:
        """Stop the epoch under way, if any, and start preloading a new one."""
        if self._closed:
            raise StoppedError("the dataset is closed")
        if self._epoch is not None:
            self._epoch.close()
        order = list(range(self.reader.chunk_count()))
        if self.generator is not None:
            self.generator.shuffle(order)
        self._epoch = Lease(Preloaders(self.reader, order, self.preloaders, self.cache_size))
        if self._closed:  # Another thread's `close` came too early to see this epoch.
            self._epoch.close()
        self._epoch.part.start()

    def get_batch(self) -> Any:
        """The next batch since `reset()`, or None at the end of the epoch."""
        return next(self._batches(), None)

    def __iter__(self) -> Iterator[Any]:
        self.reset()
        return self._batches()

    def _batches(self) -> Iterator[Any]:
        if self._epoch is None:
            raise RuntimeError("call reset() before get_batch()")
        return _Batches(self._epoch, self.batch_size, self.collate_fn)

    def close(self) -> None:
        self._closed = True
        if self._epoch is not None:
            self._epoch.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


class _Batches(Iterator[Any]):
    def __init__(self, epoch: Lease[Preloaders], size: int, collate: Callable[[Any], Any]) -> None:
        self._epoch = epoch
        self._size = size
        self._collate = collate
        self._finished = False

    def __next__(self) -> Any:
        if self._finished:
            raise StopIteration
        # This check takes no lock, because a forked child may have inherited a held one.
        if self._epoch.part.halted:
            raise StoppedError("the dataset was reset or closed before this epoch ended")
        samples = self._epoch.part.buffer.take(self._size)
        if isinstance(samples, Failure):
            raise samples.take()
        if not samples:
            self._finished = True
            raise StopIteration
        return self._collate(samples)
