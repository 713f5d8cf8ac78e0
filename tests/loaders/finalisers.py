"""A finaliser that takes a plain lock. Only a collection inside the locked lines shows that."""

import threading

LOCK, IN_USE = threading.Lock(), set()


class Epoch:
    def __init__(self, dataset):
        self.batches = ([dataset[i]] for i in range(len(dataset)))
        with LOCK:
            IN_USE.add(id(self))

    def __next__(self):
        return next(self.batches)

    def __del__(self):
        with LOCK:
            IN_USE.discard(id(self))


class Loader:
    def __init__(self, dataset):
        self.dataset = dataset

    def __iter__(self):
        return Epoch(self.dataset)
