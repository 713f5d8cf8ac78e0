"""Datasets and hand-written loaders, from which `faulty_jobs` and `sound_jobs` are put together."""

import itertools
import multiprocessing
import os
import queue
import tempfile
import threading
import time

import numpy as np
from framework import Dataset, IterableDataset, worker


def row(number):
    return np.full(4, number, "f4")


class Items(Dataset):
    def __init__(self, length=64, read=row):
        self.length, self.read = length, read

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.read(int(index))


class Stream(IterableDataset):
    def __init__(self, numbers, read=row):
        self.numbers, self.read = numbers, read

    def __iter__(self):
        return map(self.read, self.numbers())


def share(numbers):
    number, workers = worker()
    return itertools.islice(numbers, number, None, workers)


def augmented(number):
    return row(number) + np.random.rand(4).astype("f4"), np.array([number])


def slowly(number):
    time.sleep(0.05)
    return row(number)


class Jitter:
    def __init__(self, generator):
        self.generator = generator

    def __call__(self, number):
        return row(number) + np.float32(self.generator.random())


class Records:
    """Reads fixed-size records from one file, by seek and read."""

    def __init__(self, length, lock=None, noise=0.0):
        self.stored = tempfile.NamedTemporaryFile()  # noqa: SIM115
        np.repeat(np.arange(length, dtype="f4"), 4).tofile(self.stored.name)
        self.file = open(self.stored.name, "rb", buffering=0)  # noqa: SIM115
        self.lock, self.noise = lock or threading.Lock(), noise

    def __call__(self, number):
        with self.lock:
            self.file.seek(16 * number)
            data = self.file.read(16).ljust(16, b"\0")
        return np.frombuffer(data, "f4") + np.float32(self.noise * np.random.rand())


class Counting:
    """Shares a lock with a thread that holds it a tenth of the time."""

    def __init__(self):
        self.lock = threading.Lock()
        threading.Thread(target=self.flush, daemon=True).start()

    def flush(self):
        while True:
            time.sleep(0.27)
            with self.lock:
                time.sleep(0.03)

    def __call__(self, number):
        with self.lock:
            return row(number)


class Annotations(Dataset):
    def __init__(self, pack):
        self.labels = pack([f"{number:0200}" for number in range(300_000)])

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        return row(len(self.labels[index]))


class Prefetcher:
    def __init__(self, loader, *, daemon, stops):
        self.loader, self.daemon, self.stops = loader, daemon, stops

    def __iter__(self):
        batches, stop = queue.Queue(2), threading.Event()
        thread = threading.Thread(target=self.fill, args=(batches, stop), daemon=self.daemon)
        thread.start()
        try:
            while (batch := batches.get()) is not None:
                yield batch
        finally:
            if self.stops:
                stop.set()
                while not batches.empty():
                    batches.get()
                thread.join()

    def fill(self, batches, stop):
        for batch in self.loader:
            batches.put(batch)
            if stop.is_set():
                return
        batches.put(None)


class PoolLoader:
    """A loader of no framework. Each worker reads one stretch of the dataset."""

    def __init__(
        self, dataset, num_workers=2, stretch=lambda length, workers: -(-length // workers)
    ):
        self.dataset, self.num_workers, self.stretch = dataset, num_workers, stretch

    def __iter__(self):
        size = self.stretch(len(self.dataset), self.num_workers)
        context = multiprocessing.get_context("fork")
        pipes = [context.Pipe(duplex=False) for _ in range(self.num_workers)]
        workers = [
            context.Process(target=self.work, args=(n * size, size, pipe[1]), daemon=True)
            for n, pipe in enumerate(pipes)
        ]
        try:
            for each in workers:
                each.start()
            for receiver, _ in pipes:
                yield from iter(receiver.recv, None)
        finally:
            for each in workers:
                each.kill()
                each.join()

    def work(self, start, size, sender):
        np.random.seed(os.getpid())
        indices = range(start, min(start + size, len(self.dataset)))
        for at in range(0, len(indices), 8):
            sender.send([self.dataset[index] for index in indices[at : at + 8]])
        sender.send(None)
