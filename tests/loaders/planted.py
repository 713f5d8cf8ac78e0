"""Plain loaders with a bug that no regression shows, for the fuzzer to find."""

import atexit
import threading
from collections import deque

from sound import END, index_batches, read


class ConditionPrefetcher:
    """Sound. The subclass below moves one check out of the lock."""

    def __init__(self, dataset, batch_size):
        self.dataset, self.batches = dataset, index_batches(dataset, batch_size)

    def __iter__(self):
        ready, changed, stop = deque(), threading.Condition(), threading.Event()
        thread = threading.Thread(target=self.fill, args=(ready, changed, stop), daemon=True)
        thread.start()
        atexit.register(self.stop, thread, changed, stop)
        try:
            while True:
                with changed:
                    changed.wait_for(lambda: ready)
                    item = ready.popleft()
                    changed.notify_all()
                if item is END:
                    return
                if isinstance(item, Exception):
                    raise item
                yield item
        finally:
            self.stop(thread, changed, stop)

    def stop(self, thread, changed, stop):
        with changed:
            stop.set()
            changed.notify_all()
        thread.join()

    def items(self):
        try:
            for indices in self.batches:
                yield read(self.dataset, indices)
            yield END
        except Exception as error:
            yield error

    def fill(self, ready, changed, stop):
        for item in self.items():
            with changed:
                changed.wait_for(lambda: len(ready) < 2 or stop.is_set())
                if stop.is_set():
                    return
                ready.append(item)
                changed.notify_all()


class LosesWakeUp(ConditionPrefetcher):
    def fill(self, ready, changed, stop):
        for item in self.items():
            while True:
                if stop.is_set():
                    return
                with changed:  # the window
                    if len(ready) < 2:
                        ready.append(item)
                        changed.notify_all()
                        break
                    changed.wait()


class WrongAfterThreeEpochs:
    """Skips a batch after a finished epoch, a broken one, and one left at its last batch."""

    def __init__(self, dataset, batch_size):
        self.dataset, self.batches = dataset, index_batches(dataset, batch_size)
        self.history = []

    def __iter__(self):
        skip = self.history[-3:] == ["finished", "broken", "exact"]
        self.history.append("untouched")
        return self.epoch(len(self.history) - 1, self.batches[skip:])

    def epoch(self, number, batches):
        for indices in batches:
            self.history[number] = "exact" if indices == batches[-1] else "broken"
            yield read(self.dataset, indices)
        self.history[number] = "finished"


class Resumable:
    """Sound."""

    def __init__(self, dataset, batch_size):
        self.dataset, self.batches = dataset, index_batches(dataset, batch_size)
        self.start = self.position = 0

    def __iter__(self):
        self.position, self.start = self.start, 0
        return self.epoch()

    def epoch(self):
        for indices in self.batches[self.position :]:
            self.position += 1
            yield read(self.dataset, indices)
        self.position = 0

    def state_dict(self):
        return self.position

    def load_state_dict(self, state):
        self.start = self.position = state


class KeepsItsOffset(Resumable):
    def __iter__(self):
        self.position = self.start
        return self.epoch()
