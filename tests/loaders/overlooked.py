"""Loaders whose fault a wide excuse would hide, and sound ones to match."""

import atexit
import logging
import random
import threading
import time

from silent import Sampling
from sound import ForkedOnPipes, Loader, generator, read


class GoesOn(Loader):
    """Sound. After an error it goes on with the next batch."""

    def __iter__(self):
        self.left = list(self.batches)
        return self

    def __next__(self):
        if not self.left:
            raise StopIteration
        return read(self.dataset, self.left.pop(0))


class LosesTheRest(GoesOn):
    def __next__(self):
        try:
            return super().__next__()
        except Exception:
            del self.left[2:]
            raise


class Persistent(ForkedOnPipes):
    """Sound. Its batches are large, so that its workers are still sending when one is killed."""

    def __init__(self, dataset, batch_size, num_workers, persistent_workers=False):
        super().__init__(dataset, batch_size, num_workers)

    def read(self, indices):
        return [super().read(indices), bytes(100_000)]


class StaysBroken(Persistent):
    is_broken = False

    def __iter__(self):
        if self.is_broken:
            raise RuntimeError("the pool is broken")
        self.is_broken = True
        yield from super().__iter__()
        self.is_broken = False


class DiesWithTheJob(Persistent):
    def leave_the_group(self):
        pass


def never_shuffles(dataset, batch_size, shuffle=False):
    yield from generator(dataset, batch_size)


def shuffles_by_a_fixed_seed(dataset, batch_size, shuffle=False):
    order = random.Random(0).sample(range(len(dataset)), len(dataset)) if shuffle else None
    yield from generator([dataset[i] for i in order] if order else dataset, batch_size)


class SplitsShuffledBatches(Sampling):
    def __iter__(self):
        for batch in super().__iter__():
            yield from ([batch[:1], batch[1:]] if self.shuffle else [batch])


class IgnoresItsWorkers(Loader):
    def __iter__(self):
        return generator(self.dataset, self.batch_size)


class ConvertsItsTexts(ForkedOnPipes):
    def __init__(self, dataset, batch_size, num_workers):
        super().__init__(PlainTexts(dataset), batch_size, num_workers)


class PlainTexts:
    def __init__(self, dataset):
        self.dataset = dataset

    def __len__(self):
        return len(self.dataset)

    def __getitem__(self, index):
        sample = self.dataset[index]
        return {**sample, "name": "".join(sample["name"])}


class AlsoFailsAtExit(ForkedOnPipes):
    def __init__(self, dataset, batch_size, num_workers):
        super().__init__(dataset, batch_size, num_workers)
        atexit.register({}.pop, "statistics")


def retries_for_ever(dataset, batch_size):
    batches = generator(dataset, batch_size)
    yield next(batches)
    while True:
        try:
            raise ConnectionError
        except ConnectionError:
            logging.exception("retrying")
            time.sleep(0.2)


def hangs_among_many_threads(dataset, batch_size):
    batches = generator(dataset, batch_size)
    yield next(batches)
    for _ in range(120):
        threading.Thread(target=threading.Event().wait, daemon=True).start()
    threading.Semaphore(0).acquire()
