"""Loaders with one ordering bug each. The class that each derives from is its twin without it.

The twins are correct in epochs, breaks, resets and errors. They take no care of exits or signals.
"""

import contextlib
import itertools
import multiprocessing
import queue
import threading
from collections import deque

from sound import END, Loader, read


def drain(out):
    with contextlib.suppress(queue.Empty):
        while True:
            out.get_nowait()


def batches_from(items):
    for item in items:
        if isinstance(item, Exception):
            raise item
        yield item


def started(target, *args):
    thread = threading.Thread(target=target, args=args, daemon=True)
    thread.start()
    return thread


class Restarts(Loader):
    """One queue and one cursor serve all epochs, and each epoch has a new thread."""

    thread = None

    def __init__(self, dataset, batch_size):
        super().__init__(dataset, batch_size)
        self.out, self.running, self.cursor = queue.Queue(2), False, 0

    def __iter__(self):
        self.rewind()
        self.start()
        return batches_from(iter(self.out.get, END))

    def rewind(self):
        self.close()
        self.cursor = 0

    def start(self):
        self.running = True
        self.thread = started(self.fill)

    def fill(self):
        while self.running and self.cursor <= len(self.batches):
            self.out.put(self.item())

    def item(self):
        position = self.cursor
        self.cursor = position + 1
        try:
            return read(self.dataset, self.batches[position]) if self.batches[position:] else END
        except Exception as error:
            return error

    def close(self):
        if self.thread:
            self.stop()
            drain(self.out)

    def stop(self):
        self.running = False
        drain(self.out)
        self.thread.join()


class DrainsBeforeItStops(Restarts):
    def stop(self):
        drain(self.out)
        self.running = False
        self.thread.join()


class ThreadSetsItsOwnFlag(Restarts):
    def start(self):
        self.thread = started(self.run)

    def run(self):
        self.running = True
        self.fill()


class RewindsBeforeItJoins(Restarts):
    def rewind(self):
        self.running = False
        self.cursor = 0
        self.close()


class LetsGo(Loader):
    """It never joins. An old thread sees that its epoch is over, and ends by itself."""

    out = None

    def __iter__(self):
        self.out = out = queue.Queue(2)
        self.error = None
        started(self.fill, out)
        return self.epoch(out)

    def epoch(self, out):
        yield from iter(out.get, END)
        if self.error:
            raise self.error

    def fill(self, out):
        try:
            for indices in self.batches:
                if not self.put(out, read(self.dataset, indices)):
                    return
        except Exception as error:
            self.fail(out, error)
        else:
            self.put(out, END)

    def fail(self, out, error):
        if self.out is out:
            self.error = error
        self.put(out, END)

    def put(self, out, item):
        while self.out is out:
            with contextlib.suppress(queue.Full):
                out.put(item, timeout=0.1)
                return True
        return False

    def close(self):
        self.out = None


class OldThreadFillsTheNewQueue(LetsGo):
    def put(self, out, item):
        while self.out is out:
            with contextlib.suppress(queue.Full):
                self.out.put(item, timeout=0.1)
                return True
        return False


class EndsBeforeItNotesTheError(LetsGo):
    def fail(self, out, error):
        self.put(out, END)
        if self.out is out:
            self.error = error


class Polls(Loader):
    """There is no end marker. The consumer looks at a flag whenever the queue stays empty."""

    def __iter__(self):
        out, done, stop = queue.Queue(), threading.Event(), threading.Event()
        room = threading.Semaphore(2)
        thread = started(self.fill, out, room, done, stop)
        try:
            for batch in batches_from(self.items(out, done)):
                room.release()
                yield batch
        finally:
            stop.set()
            room.release()
            thread.join()

    def fill(self, out, room, done, stop):
        try:
            for indices in self.batches:
                room.acquire()
                if stop.is_set():
                    break
                out.put(read(self.dataset, indices))
        except Exception as error:
            out.put(error)
        done.set()

    def items(self, out, done):
        while True:
            try:
                yield out.get(timeout=0.3)
            except queue.Empty:
                if done.is_set() and out.empty():
                    return


class EmptyAndThenDone(Polls):
    def items(self, out, done):
        while True:
            try:
                yield out.get(timeout=0.3)
            except queue.Empty:
                if done.is_set():
                    return


class Signals(Loader):
    """An event and a semaphore stand in for a condition variable."""

    def __iter__(self):
        ready, has_room, has_item = deque(), threading.Event(), threading.Semaphore(0)
        stop = threading.Event()
        thread = started(self.fill, ready, has_room, has_item, stop)
        try:
            while has_item.acquire():
                item = ready.popleft()
                has_room.set()
                if item is END:
                    return
                yield from batches_from([item])
        finally:
            stop.set()
            has_room.set()
            thread.join()

    def fill(self, ready, has_room, has_item, stop):
        for indices in [*self.batches, None]:
            self.wait_for_room(ready, has_room, stop)
            if stop.is_set():
                return
            try:
                ready.append(END if indices is None else read(self.dataset, indices))
            except Exception as error:
                ready.append(error)
            has_item.release()

    def wait_for_room(self, ready, has_room, stop):
        while len(ready) >= 2 and not stop.is_set():
            has_room.wait()
            has_room.clear()


class ClearsAfterItLooks(Signals):
    def wait_for_room(self, ready, has_room, stop):
        while len(ready) >= 2 and not stop.is_set():
            has_room.clear()
            has_room.wait()


class Team(Loader):
    """Threads share a cursor, the last one sends the end marker, and the consumer sorts."""

    def __iter__(self):
        if not self.batches:
            return
        count = max(1, self.num_workers)
        epoch = TeamEpoch(count)
        threads = [started(self.work, epoch) for _ in range(count)]
        arrived, turn = {}, 0
        try:
            for position, item in iter(epoch.out.get, END):
                arrived[position] = item
                while turn in arrived:
                    epoch.room.release()
                    yield from batches_from([arrived.pop(turn)])
                    turn += 1
        finally:
            epoch.is_over = True
            for _ in threads:
                epoch.room.release()
            for thread in threads:
                thread.join()

    def work(self, epoch):
        while epoch.room.acquire() and not epoch.is_over:
            position = self.claim(epoch)
            if position >= len(self.batches):
                return
            try:
                item = read(self.dataset, self.batches[position])
            except Exception as error:
                item = error
            self.hand_in(epoch, position, item)

    def claim(self, epoch):
        return next(epoch.positions)

    def hand_in(self, epoch, position, item):
        epoch.out.put((position, item))
        if self.count_one(epoch) == len(self.batches):
            epoch.out.put(END)

    def count_one(self, epoch):
        with epoch.lock:
            epoch.finished += 1
            return epoch.finished


class TeamEpoch:
    def __init__(self, threads):
        self.out, self.room = queue.Queue(), threading.Semaphore(2 * threads)
        self.lock, self.positions = threading.Lock(), itertools.count()
        self.finished, self.is_over = 0, False


class EndMarkerOvertakes(Team):
    def hand_in(self, epoch, position, item):
        is_last = self.count_one(epoch) == len(self.batches)
        epoch.out.put((position, item))
        if is_last:
            epoch.out.put(END)


class LosesACount(Team):
    def count_one(self, epoch):
        finished = epoch.finished + 1
        epoch.finished = finished
        return finished


class Forks(Loader):
    """The epoch ends when the worker process has ended."""

    def __iter__(self):
        context = multiprocessing.get_context("fork")
        ours, theirs = context.Pipe()
        worker = context.Process(target=self.work, args=(theirs, ours), daemon=True)
        worker.start()
        try:
            for batch in batches_from(self.items(ours, worker)):
                yield batch
                ours.send("more")
        finally:
            worker.kill()
            worker.join()

    def work(self, pipe, parents_end):
        parents_end.close()
        for position, indices in enumerate(self.batches):
            if position > 1:
                pipe.recv()
            try:
                pipe.send(read(self.dataset, indices))
            except Exception as error:
                pipe.send(error)

    def items(self, pipe, worker):
        while True:
            if pipe.poll(0.2):
                yield pipe.recv()
            elif not worker.is_alive() and not pipe.poll():
                return


class QuietAndThenDead(Forks):
    def items(self, pipe, worker):
        while True:
            if pipe.poll(0.2):
                yield pipe.recv()
            elif not worker.is_alive():
                return
