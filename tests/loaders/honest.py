"""Sound loaders with a habit that looks like a bug at first sight."""

import collections
import contextlib
import ctypes
import logging
import os
import signal
import socket
import struct
import threading
import time

import numpy
from sound import ForkedOnPipes, Loader, ThreadAndQueue, generator

from loaderguard import Adapter, Contract

CACHE = collections.deque(maxlen=50)


class FillsACache(Loader):
    """Each epoch adds 4 MiB, up to 200."""

    def __iter__(self):
        CACHE.append(b"x" * (4 << 20))
        return generator(self.dataset, self.batch_size)


def warm_up():
    while time.thread_time() < 3:
        pass


class CompilesInAThread(ThreadAndQueue):
    compiler = threading.Thread(target=warm_up, daemon=True)

    def __iter__(self):
        if self.compiler.ident is None:
            self.compiler.start()
        return super().__iter__()


class CompilesInEachWorker(ForkedOnPipes):
    def reseed(self):
        super().reseed()
        threading.Thread(target=warm_up, daemon=True).start()


class LogsWhatItHandles(ThreadAndQueue):
    def stop(self, thread, out, stop):
        try:
            raise ConnectionResetError("the store has hung up")
        except ConnectionError:
            logging.getLogger("store").exception("could not say goodbye")
        super().stop(thread, out, stop)


def pads_its_rows(dataset, batch_size):
    for batch in generator(dataset, batch_size):
        values = numpy.stack([each["values"] for each in batch])
        yield numpy.pad(values, ((0, 0), (2, 3)), mode="edge"), [each["name"] for each in batch]


def pads_each_array(dataset, batch_size):
    for batch in generator(dataset, batch_size):
        yield [numpy.pad(each["values"], (0, 3), mode="wrap") for each in batch]


def fills_its_last_batch(dataset, batch_size):
    for batch in generator(dataset, batch_size):
        yield batch + batch[-1:] * (batch_size - len(batch))


class FillsItsLastBatch(Adapter):
    factory = fills_its_last_batch
    contract = Contract(pads_last_batch=True)


def after(wait):
    """The wait comes after the first batch, which is as far as the preflight goes."""

    def load(dataset, batch_size):
        for number, batch in enumerate(generator(dataset, batch_size)):
            if number == 1:
                wait()
            yield batch

    return load


@after
def times_out_on_a_socket():
    ours, theirs = socket.socketpair()
    with ours, theirs, contextlib.suppress(BlockingIOError):
        ours.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 0, 600_000))
        ours.recv(1)


@after
def waits_for_a_timer():
    libc, timer = ctypes.CDLL(None), ctypes.c_void_p()
    signal.signal(signal.SIGUSR2, lambda *_: None)
    event = struct.pack("Pii", 0, signal.SIGUSR2, 0).ljust(64, b"\0")
    libc.timer_create(time.CLOCK_MONOTONIC, event, ctypes.byref(timer))
    libc.timer_settime(timer, 0, struct.pack("4l", 0, 0, 0, 600_000_000), None)
    signal.pause()
    libc.timer_delete(timer)


@after
def reads_a_pipe():
    with open(os.environ["OTHER_PROGRAM"], "rb", buffering=0) as pipe:
        pipe.read(1)


@after
def asks_a_server():
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(os.environ["OTHER_PROGRAM"].replace("@", "\0"))
        server.recv(1)
