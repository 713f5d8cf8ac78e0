"""Plain loaders with one fault each from the families beyond teardown, and a sound one to match."""

import copy
import random
from concurrent.futures import ThreadPoolExecutor

from sound import ForkedOnPipes, Loader, generator, index_batches, read


class Sampling:
    """Sound: it shuffles, numbers its epochs and takes a rank."""

    def __init__(self, dataset, batch_size, num_workers=0, shuffle=False, rank=0, world_size=1):
        self.dataset, self.batch_size, self.shuffle = dataset, batch_size, shuffle
        self.rank, self.world_size, self.epoch = rank, world_size, 0
        self.read_from, self.num_workers = dataset, num_workers

    def set_epoch(self, epoch):
        self.epoch = epoch
        getattr(self.dataset, "set_epoch", int)(epoch)

    def order(self, seed):
        order = list(range(len(self.dataset)))
        if self.shuffle:
            random.Random(seed).shuffle(order)
        return order

    def share(self, order):
        padding = (order * self.world_size)[: -len(order) % self.world_size]
        return (order + padding)[self.rank :: self.world_size]

    def __iter__(self):
        share = self.share(self.order(self.epoch))
        for positions in index_batches(share, self.batch_size):
            yield self.read([share[each] for each in positions])

    def read(self, indices):
        if not self.num_workers:
            return read(self.read_from, indices)
        with ThreadPoolExecutor(self.num_workers) as pool:
            return list(pool.map(self.read_from.__getitem__, indices))


class ShufflesOnce(Sampling):
    def order(self, seed):
        return super().order(0)


class CopiesTheDataset(Sampling):
    def set_epoch(self, epoch):
        if self.read_from is self.dataset:
            self.read_from = copy.copy(self.dataset)
        super().set_epoch(epoch)


class DealsUnevenly(Sampling):
    def share(self, order):
        return order[self.rank :: self.world_size]


class NeverReseeds(ForkedOnPipes):
    def reseed(self):
        pass


class OnlyJoins(ForkedOnPipes):
    def stop(self, worker, pipe):
        pipe.close()
        worker.join()


class EndsAtEof(ForkedOnPipes):
    def __iter__(self):
        try:
            yield from super().__iter__()
        except EOFError:
            return


class SendsTheException(ForkedOnPipes):
    def sendable(self, error):
        return error


class GlobalPool(Loader):
    pool = ThreadPoolExecutor(1)

    def __iter__(self):
        return (self.pool.submit(read, self.dataset, each).result() for each in self.batches)


HOARD = []


class Hoards(Loader):
    def __iter__(self):
        for batch in generator(self.dataset, self.batch_size):
            HOARD.append(batch)
            yield batch
