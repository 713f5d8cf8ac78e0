"""Loaders whose faults need a size, a position, a value or a setting that only a sweep has."""

import collections
import contextlib
import itertools
import os
import random
import select
import threading
from concurrent import futures

import numpy
from sound import ForkedOnPipes, index_batches, read

BUILDS = itertools.count()


class Plain:
    def __init__(self, dataset, batch_size):
        self.dataset, self.batches = dataset, index_batches(dataset, batch_size)

    def __iter__(self):
        return (read(self.dataset, indices) for indices in self.batches)


class ByLength(Plain):
    """It loses a batch of 7 samples, hangs on 3, and dies of 4."""

    def __iter__(self):
        if len(self.dataset) == 3:
            threading.Event().wait()
        if len(self.dataset) == 4:
            os._exit(9)
        return itertools.islice(super().__iter__(), 1 if len(self.dataset) == 7 else None)


class WearsOut(Plain):
    """Only a process's fourth loader and the later ones go wrong."""

    def __init__(self, dataset, batch_size):
        super().__init__(dataset, batch_size)
        self.batches = self.batches[next(BUILDS) > 2 :]


class SharesByName(Plain):
    key = staticmethod(str)

    def __init__(self, dataset, batch_size, rank=0, world_size=1):
        order = sorted(range(len(dataset)), key=lambda i: (world_size > 1 and self.key(str(i)), i))
        share = order[rank::world_size]
        self.dataset = dataset
        self.batches = [[share[at] for at in batch] for batch in index_batches(share, batch_size)]


class SharesByHash(SharesByName):
    key = staticmethod(hash)


class Seeded(ForkedOnPipes):
    def __init__(self, dataset, batch_size, num_workers, seed=None, rank=0, world_size=1):
        super().__init__(dataset, batch_size, num_workers)
        self.batches, self.seed, self.rank = self.batches[rank::world_size], seed, rank

    def entropy(self):
        return self.seed, self.rank

    def work(self, pipe, parents_ends, batches):
        self.first = batches and self.batches.index(batches[0])
        super().work(pipe, parents_ends, batches)

    def reseed(self):
        random.seed(None if self.seed is None else repr((self.entropy(), self.first)))
        numpy.random.seed(random.getrandbits(32))


class SeededWithoutRank(Seeded):
    def entropy(self):
        return self.seed


class SeededWithoutSeed(Seeded):
    def entropy(self):
        return self.rank


class Hooked(ForkedOnPipes):
    def __init__(
        self, dataset, batch_size, num_workers, sampler=None, collate_fn=None, worker_init_fn=None
    ):
        super().__init__(dataset, batch_size, num_workers)
        self.use(sampler, collate_fn, worker_init_fn)

    def use(self, sampler, collate_fn, worker_init_fn):
        self.collate, self.init = collate_fn or list, worker_init_fn or int
        if sampler is not None:
            self.batches = [[sampler[at] for at in batch] for batch in self.batches]

    def reseed(self):
        super().reseed()
        self.init(0)

    def read(self, indices):
        return self.collate(super().read(indices))


class IgnoresArguments(Hooked):
    def __init__(
        self,
        dataset,
        batch_size,
        num_workers,
        sampler=None,
        collate_fn=None,
        worker_init_fn=None,
        persistent_workers=False,
        multiprocessing_context=None,
    ):
        super().__init__(dataset, batch_size, num_workers)


class Stacks(ForkedOnPipes):
    def stack(self, arrays):
        return numpy.stack(arrays)

    def read(self, indices):
        samples = super().read(indices)
        return {key: self.stack([sample[key] for sample in samples]) for key in samples[0]}


class IgnoresStrides(Stacks):
    def stack(self, arrays):
        flat = super().stack([numpy.ravel(array, "K") for array in arrays])
        return flat.reshape(len(arrays), *numpy.shape(arrays[0]))


class RoundsInWorkers(Stacks):
    def stack(self, arrays):
        batch = super().stack(arrays)
        return batch.astype("float32") if self.num_workers and batch.dtype == float else batch


class RefusesEmptyInWorkers(Stacks):
    def stack(self, arrays):
        if self.num_workers and not numpy.size(arrays):
            raise ValueError("a segment cannot be empty")
        return super().stack(arrays)


class Rounds(Stacks):
    def stack(self, arrays):
        batch = super().stack(arrays)
        return batch.astype("float32") if batch.dtype == float else batch


class Copies(Plain):
    stack = staticmethod(numpy.stack)

    def __iter__(self):
        for samples in super().__iter__():
            yield self.stack([sample["values"] for sample in samples])


class SkipsTheCopyOfOne(Copies):
    def stack(self, arrays):
        return arrays[0][None] if len(arrays) == 1 else numpy.stack(arrays)


class Polls(Plain):
    def wait_for(self, descriptor):
        watch = select.poll()
        watch.register(descriptor)
        watch.poll()

    def __iter__(self):
        with open(os.devnull) as ready:
            self.wait_for(ready.fileno())
        return super().__iter__()


class Selects(Polls):
    def wait_for(self, descriptor):
        select.select([descriptor], [], [])


class Windowed(Plain):
    def __init__(self, dataset, batch_size, num_workers, prefetch_factor=2, in_order=True):
        super().__init__(dataset, batch_size)
        self.workers = max(1, num_workers)
        self.use(prefetch_factor, in_order)

    def use(self, prefetch_factor, in_order):
        self.window, self.in_order = prefetch_factor * self.workers, in_order

    def __iter__(self):
        with futures.ThreadPoolExecutor(self.workers) as pool:
            reads = (pool.submit(read, self.dataset, indices) for indices in self.batches)
            pending = collections.deque(itertools.islice(reads, self.window))
            while pending:
                first = pending[0] if self.in_order else next(futures.as_completed(pending))
                pending.remove(first)
                pending.extend(itertools.islice(reads, 1))
                yield first.result()


class FixedWindow(Windowed):
    def use(self, prefetch_factor, in_order):
        super().use(2, in_order=True)


class WideWindow(Windowed):
    def use(self, prefetch_factor, in_order):
        super().use(100, in_order)


class Generated:
    def __init__(self, dataset, batch_size, shuffle=False, generator=None):
        self.dataset, self.batch_size, self.shuffle = dataset, batch_size, shuffle
        self.generator = self.choose(generator)

    def choose(self, generator):
        return numpy.random.default_rng(generator)

    def __iter__(self):
        length = len(self.dataset)
        order = self.generator.permutation(length) if self.shuffle else numpy.arange(length)
        return (read(self.dataset, order[at]) for at in index_batches(order, self.batch_size))


class IgnoresGenerator(Generated):
    def choose(self, generator):
        return numpy.random.default_rng()


class Widens(Stacks):
    def stack(self, arrays):
        batch = super().stack(arrays)
        return batch.astype(float) if batch.dtype == "float32" else batch


class Squeezes(Stacks):
    def stack(self, arrays):
        return arrays[0] if len(arrays) == 1 else super().stack(arrays)


class SplitsTexts(Stacks):
    def read(self, indices):
        batch = super().read(indices)
        if "extra" in batch and batch["extra"].dtype.kind == "U":
            batch["extra"] = numpy.stack([list(text) for text in batch["extra"]])
        return batch


class PadsEachRank(Plain):
    def __init__(self, dataset, batch_size, drop_last=False, rank=0, world_size=1):
        size = -(-len(dataset) // world_size)
        share = [at % len(dataset) for at in self.places(size, rank, world_size)]
        batches = [[share[at] for at in batch] for batch in index_batches(share, batch_size)]
        self.dataset = dataset
        self.batches = [batch for batch in batches if len(batch) == batch_size or not drop_last]

    def places(self, size, rank, world_size):
        return range(rank, size * world_size, world_size)


class PadsTheLastRank(PadsEachRank):
    def places(self, size, rank, world_size):
        return range(rank * size, (rank + 1) * size)


class HidesCallbackErrors(Hooked):
    def read(self, indices):
        samples = read(self.dataset, indices)
        with contextlib.suppress(Exception):
            return self.collate(samples)
        raise RuntimeError("the batch could not be made")
