"""Loaders whose contract lets them be stopped while their workers start."""

import multiprocessing
import os
import pickle
import signal

from loaderguard import Adapter, Contract


class ForksForEachBatch:
    """It is sound. It puts off Ctrl-C until each child has been reaped."""

    def __init__(self, dataset, batch_size, num_workers):
        self.dataset, self.batch_size = dataset, batch_size

    def __iter__(self):
        indices = range(len(self.dataset))
        for start in indices[:: self.batch_size]:
            interrupts = []
            previous = signal.signal(signal.SIGINT, lambda *_: interrupts.append(1))  # noqa: B023
            try:
                batch = self.read_in_a_child(indices[start : start + self.batch_size])
            finally:
                signal.signal(signal.SIGINT, previous)
            if interrupts:
                raise KeyboardInterrupt
            yield batch

    def read_in_a_child(self, indices):
        ours, theirs = os.pipe()
        child = os.fork()
        if not child:
            with open(theirs, "wb") as pipe:
                pickle.dump([self.dataset[i] for i in indices], pipe)
            os._exit(0)
        os.close(theirs)
        with open(ours, "rb") as pipe:
            data = pipe.read()
        os.waitpid(child, 0)
        return pickle.loads(data)

    def close(self):
        """Nothing runs between two batches."""


class Unguarded(ForksForEachBatch):
    def __iter__(self):
        child = multiprocessing.get_context("fork").Process(target=int)
        child.start()
        child.join()
        return super().__iter__()


class StartsNoProcess(ForksForEachBatch):
    def read_in_a_child(self, indices):
        return [self.dataset[i] for i in indices]


class Sound(Adapter):
    contract = Contract(interruptible_start=True)
    factory = ForksForEachBatch


class Leaks(Sound):
    factory = Unguarded


class Inline(Sound):
    factory = StartsNoProcess
