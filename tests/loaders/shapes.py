"""Loaders that need a flag, or are driven in another way. Each sound one has a faulty twin."""

import itertools
import multiprocessing
import queue
import threading
from concurrent.futures import ThreadPoolExecutor

from sound import ForkedOnPipes, ThreadAndQueue, ThreadPool, generator, index_batches, read

from loaderguard.loader import DataLoader


def batched(samples, size):
    samples = iter(samples)
    return iter(lambda: list(itertools.islice(samples, size)), [])


def other_names(data, bs, n_jobs=1):
    return ThreadPool(data, bs, n_jobs)


def needs_a_device(dataset, batch_size, device):
    if device not in ("cpu", "meta"):
        raise ValueError(f"no device {device}")
    return generator(dataset, batch_size)


def fast_path_drops_the_rest(dataset, batch_size, fast=False, codec="raw"):
    batches = generator(dataset, batch_size)
    return (each for each in batches if not fast or len(each) == batch_size)


def backwards(dataset, batch_size):
    for indices in reversed(index_batches(dataset, batch_size)):
        yield read(dataset, indices)


def stream(dataset, batch_size):
    yield from batched(dataset, batch_size)


def stream_drops_the_rest(dataset, batch_size):
    yield from map(list, zip(*[iter(dataset)] * batch_size))


def stream_on_the_reference(dataset, batch_size, num_workers):
    return DataLoader(dataset, batch_size, num_workers=num_workers)


class DealsOutAStream(ForkedOnPipes):
    """Each worker reads the whole stream, and keeps its own batches."""

    def __init__(self, dataset, batch_size, num_workers):
        self.dataset, self.batch_size, self.count = dataset, batch_size, max(1, num_workers)

    def __iter__(self):
        pipes, workers = [], []
        try:
            for number in range(self.count):
                ours, theirs = multiprocessing.Pipe(duplex=False)
                pipes.append(ours)
                context = multiprocessing.get_context("fork")
                workers.append(context.Process(target=self.send, args=(theirs, number)))
                workers[-1].start()
                theirs.close()
            for pipe in itertools.cycle(pipes):
                batch = pipe.recv()
                if batch is None:
                    return
                yield batch
        finally:
            for worker, pipe in zip(workers, pipes):
                self.stop(worker, pipe)

    def share(self, batches, number):
        return itertools.islice(batches, number, None, self.count)

    def send(self, pipe, number):
        for batch in self.share(batched(self.dataset, self.batch_size), number):
            pipe.send(batch)
        pipe.send(None)


class EachWorkerSendsTheStream(DealsOutAStream):
    def share(self, batches, number):
        return batches


def endless(dataset, batch_size):
    indices = itertools.cycle(range(len(dataset)))
    for batch in batched(indices, batch_size):
        yield read(dataset, batch)


def endless_skips_the_first(dataset, batch_size):
    indices = itertools.chain(range(len(dataset)), itertools.cycle(range(1, len(dataset))))
    for batch in batched(indices, batch_size):
        yield read(dataset, batch)


class Resets:
    """It is its own iterator, as MXNet's and DALI's are."""

    def __init__(self, dataset, batch_size):
        self.dataset, self.batch_size = dataset, batch_size
        self.batches = generator(dataset, batch_size)

    def reset(self):
        self.batches = generator(self.dataset, self.batch_size)

    def __iter__(self):
        return self

    def __next__(self):
        return next(self.batches)


class ResetsOnThreads(Resets):
    """With no threads it fails only when it is read."""

    def __init__(self, dataset, batch_size, num_workers):
        super().__init__(dataset, batch_size)
        self.count = num_workers

    def __next__(self):
        if not self.count:
            raise self.error
        with ThreadPoolExecutor(self.count) as pool:
            return pool.submit(super().__next__).result()

    error = ValueError("Number of processes must be at least 1")


class BreaksWithNoThreads(ResetsOnThreads):
    error = ZeroDivisionError()


class ResetKeepsTheRest(Resets):
    def reset(self):
        self.batches = itertools.chain(self.batches, generator(self.dataset, self.batch_size))


class Subclass(DataLoader):
    pass


class LosesIterables(DataLoader):
    def __init__(self, dataset, *args, **options):
        len(dataset)
        super().__init__(dataset, *args, **options)


class CannotSave(ThreadAndQueue):
    def state_dict(self):
        raise NotImplementedError("it was not built with stateful=True")

    def load_state_dict(self, state):
        raise NotImplementedError


class LosesItsPlaceOnCtrlC:
    """It counts a batch before it has one."""

    def __init__(self, dataset, batch_size):
        self.dataset, self.batches = dataset, index_batches(dataset, batch_size)

    def __iter__(self):
        return _Counting(self.dataset, self.batches)


class _Counting:
    def __init__(self, dataset, batches):
        self.dataset, self.rest = dataset, iter(batches)

    def __next__(self):
        indices, out = next(self.rest), queue.Queue()
        threading.Thread(target=lambda: out.put(read(self.dataset, indices))).start()
        return out.get()


class OneShot:
    def __init__(self, dataset, batch_size):
        self.batches = generator(dataset, batch_size)

    def __iter__(self):
        return self

    def __next__(self):
        return next(self.batches)


class FailsToRewind(OneShot):
    def __iter__(self):
        self.batches = iter(self.batches)
        return self


class GoesOnAfterABreak:
    def __init__(self, dataset, batch_size):
        self.dataset, self.batches, self.position = dataset, index_batches(dataset, batch_size), 0

    def __iter__(self):
        while self.position < len(self.batches):
            self.position += 1
            yield read(self.dataset, self.batches[self.position - 1])
        self.position = 0


class SkipsABatchAfterABreak(GoesOnAfterABreak):
    def __iter__(self):
        self.position += bool(self.position)
        return super().__iter__()


class Rewinds(OneShot):
    def __init__(self, dataset, batch_size):
        self.dataset, self.batch_size = dataset, batch_size
        self.rewind()

    def rewind(self):
        self.batches = generator(self.dataset, self.batch_size)


class HangsInShutdown(ThreadAndQueue):
    def shutdown(self):
        threading.Event().wait()


def needs_a_worker(dataset, batch_size, num_workers):
    assert 1 / num_workers
    return ThreadPool(dataset, batch_size, num_workers)
