"""Plain loaders with one fault each, none of them built from the reference loader."""

import atexit
import os
import queue
import signal
import subprocess
import sys
import threading
import time

from sound import END, ForkedOnPipes, Loader, PollingThread, ThreadAndQueue, generator, read


class JoinsWithoutDraining(ThreadAndQueue):
    def stop(self, thread, out, stop):
        stop.set()
        thread.join()


class BusyWaits(ThreadAndQueue):
    def put(self, out, item, stop):
        while out.full() and not stop.is_set():
            pass
        out.put(item)


class RunsPastTheExit(ThreadAndQueue):
    def at_exit(self, thread, out, stop):
        pass


class NeverStopsItsThread(RunsPastTheExit):
    def stop(self, thread, out, stop):
        pass


class DiesOfErrors(RunsPastTheExit, PollingThread):
    def fill(self, out, stop):
        for indices in self.batches:
            if not stop.is_set():
                self.put(out, read(self.dataset, indices), stop)
        self.put(out, END, stop)


class SwallowsErrors(ThreadAndQueue):
    def put(self, out, item, stop):
        out.put(END if isinstance(item, Exception) else item)


class PollsForEver(ThreadAndQueue):
    def stop(self, thread, out, stop):
        while thread.is_alive():
            thread.join(0.1)


class KeepsItsError(ThreadAndQueue):
    error = None

    def __iter__(self):
        if self.error:
            raise self.error
        try:
            yield from super().__iter__()
        except Exception as error:
            self.error = error
            raise


class WaitsOutItsJoin(ThreadAndQueue):
    def stop(self, thread, out, stop):
        thread.join(timeout=4)
        super().stop(thread, out, stop)


class SharesItsQueue(PollingThread):
    def __iter__(self):
        out = vars(self).setdefault("out", queue.Queue(maxsize=2))
        stop = threading.Event()
        threading.Thread(target=self.fill, args=(out, stop), daemon=True).start()
        try:
            yield from iter(out.get, END)
        finally:
            stop.set()


class ReadsWithoutLimit(ThreadAndQueue):
    def fill(self, out, stop):
        out.maxsize = 0
        super().fill(out, stop)


class DropsShortBatch(Loader):
    def __iter__(self):
        return (read(self.dataset, each) for each in self.batches if len(each) == self.batch_size)


class RefillsItsBatch(Loader):
    def __iter__(self):
        batch = []
        for indices in self.batches:
            batch[:] = read(self.dataset, indices)
            yield batch


class TwoBugs(SwallowsErrors):
    def __init__(self, dataset, batch_size):
        super().__init__(dataset, batch_size)
        self.batches = [each for each in self.batches if len(each) == batch_size]


class IgnoresTerminate(ForkedOnPipes):
    def work(self, pipe, parents_ends, batches):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        super().work(pipe, parents_ends, batches)


def leaves_a_helper(dataset, batch_size):
    subprocess.Popen(
        [sys.executable, "-c", "import signal; signal.pause()"], start_new_session=True
    )
    return generator(dataset, batch_size)


def aborts_at_exit(dataset, batch_size):
    atexit.register(os.abort)
    return generator(dataset, batch_size)


def prints_a_traceback(dataset, batch_size):
    print("Traceback (most recent call last):", file=sys.stderr)
    return ThreadAndQueue(dataset, batch_size)


def raises_markup_at_exit(dataset, batch_size):
    def hook():
        raise ValueError("[bold red]markup[/] and \x1b[2Jescapes")

    atexit.register(hook)
    return generator(dataset, batch_size)


def hangs_holding_shared_memory(dataset, batch_size):
    """Writes its pid to $READY when it is about to hang in its second batch."""
    batches = generator(dataset, batch_size)
    yield next(batches)
    with open(f"/dev/shm/{os.environ['SEGMENT']}", "w"):
        with open(os.environ["READY"], "w") as ready:
            ready.write(str(os.getpid()))
        time.sleep(3600)


def breaks_its_workers(dataset, batch_size, num_workers):
    for batch in generator(dataset, batch_size):
        if num_workers:
            raise ValueError("Caught ValueError in one of the workers")
        yield batch


def prints_a_bar_then_a_traceback(dataset, batch_size):
    atexit.register(print, "Traceback (most recent call last):", flush=True)
    for batch in generator(dataset, batch_size):
        print("#", end="", flush=True)
        yield batch
