"""Sound loaders of different designs, written as users write them. They run on Python 3.7."""

import atexit
import multiprocessing
import os
import queue
import sys
import threading
import traceback
import weakref
from collections import deque
from concurrent.futures import ThreadPoolExecutor

END = object()

# A child of os.fork() would otherwise end its parent's daemon workers as it exits.
os.register_at_fork(after_in_child=lambda: multiprocessing.process._children.clear())


def index_batches(dataset, batch_size):
    indices = range(len(dataset))
    return [indices[start : start + batch_size] for start in indices[::batch_size]]


def read(dataset, indices):
    return [dataset[i] for i in indices]


def generator(dataset, batch_size):
    for indices in index_batches(dataset, batch_size):
        yield read(dataset, indices)


class Loader:
    def __init__(self, dataset, batch_size=1, num_workers=0):
        self.dataset, self.batch_size, self.num_workers = dataset, batch_size, num_workers
        self.batches = index_batches(dataset, batch_size)


class ThreadAndQueue(Loader):
    def __iter__(self):
        out, stop = queue.Queue(maxsize=2), threading.Event()
        thread = threading.Thread(target=self.fill, args=(out, stop), daemon=True)
        thread.start()
        atexit.register(self.at_exit, thread, weakref.ref(out), stop)
        try:
            for item in iter(out.get, END):
                if isinstance(item, Exception):
                    raise item
                yield item
        finally:
            self.stop(thread, out, stop)

    def fill(self, out, stop):
        try:
            for indices in self.batches:
                if stop.is_set():
                    return
                self.put(out, read(self.dataset, indices), stop)
            self.put(out, END, stop)
        except Exception as error:
            self.put(out, error, stop)

    def put(self, out, item, stop):
        out.put(item)

    def stop(self, thread, out, stop):
        stop.set()
        while not out.empty():
            out.get()
        thread.join()

    def at_exit(self, thread, out, stop):
        ThreadAndQueue.stop(self, thread, out() or queue.Queue(), stop)


class PollingThread(ThreadAndQueue):
    """It joins only at exit. Until then the thread notices a stop by itself."""

    def put(self, out, item, stop):
        while not stop.is_set():
            try:
                return out.put(item, timeout=0.02)
            except queue.Full:
                pass
        return None

    def stop(self, thread, out, stop):
        stop.set()


class ThreadPool(Loader):
    """It refuses num_workers=0, because the executor does."""

    def __iter__(self):
        with ThreadPoolExecutor(self.num_workers) as pool:
            pending = deque()
            for indices in self.batches:
                pending.append(pool.submit(read, self.dataset, indices))
                if len(pending) > 2 * self.num_workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()


class ForkedOnPipes(Loader):
    start_method = "fork"

    def __iter__(self):
        context, count = multiprocessing.get_context(self.start_method), max(1, self.num_workers)
        pipes, workers, owner = [], [], os.getpid()
        try:
            for number in range(count):
                ours, theirs = context.Pipe(duplex=False)
                pipes.append(ours)
                args = (theirs, pipes, self.batches[number::count])
                worker = context.Process(target=self.work, args=args, daemon=True)
                worker.start()
                workers.append(worker)
                theirs.close()
            for position in range(len(self.batches)):
                item = pipes[position % count].recv()
                if isinstance(item, Exception):
                    raise item
                yield item
        finally:
            for worker, pipe in zip(workers, pipes) if os.getpid() == owner else ():
                self.stop(worker, pipe)

    def stop(self, worker, pipe):
        worker.kill()
        worker.join()
        pipe.close()

    def leave_the_group(self):
        """A signal to the whole job is for the program to handle."""
        os.setpgid(0, 0)

    def reseed(self):
        if "numpy.random" in sys.modules:
            sys.modules["numpy.random"].seed()

    def read(self, indices):
        return read(self.dataset, indices)

    def sendable(self, error):
        return RuntimeError(traceback.format_exc())

    def work(self, pipe, parents_ends, batches):
        for end in parents_ends:
            end.close()
        self.reseed()
        self.leave_the_group()
        try:
            try:
                for indices in batches:
                    pipe.send(self.read(indices))
            except Exception as error:
                pipe.send(self.sendable(error))
        except BrokenPipeError:
            os._exit(0)


class SpawnedOnPipes(ForkedOnPipes):
    start_method = "spawn"


def stacks_arrays(dataset, batch_size):
    """It can batch only samples that are bare arrays."""
    import numpy

    for batch in generator(dataset, batch_size):
        yield numpy.stack(batch).astype("float32")


class SlowToBuild(ThreadAndQueue):
    def __init__(self, dataset):
        super().__init__(dataset, 4)
        threading.Event().wait(2.7)


def own_batch_size(dataset):
    return generator(dataset, 3)
