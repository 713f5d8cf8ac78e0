"""Loaders that a harness has to survive."""

import ctypes
import fcntl
import itertools
import os
import signal
import sys
import threading
import time

from faulty import JoinsWithoutDraining
from sound import generator


def floods(dataset, batch_size):
    while True:
        sys.stderr.write("x" * 65535 + "\n")
    yield


def floods_in_the_background(dataset, batch_size):
    def chatter():
        while True:
            print("x" * 65535)

    threading.Thread(target=chatter).start()
    return generator(dataset, batch_size)


def closes_descriptors(dataset, batch_size):
    os.closerange(0, 256)
    return generator(dataset, batch_size)


def segfaults(dataset, batch_size):
    yield ctypes.string_at(0)


def grows(dataset, batch_size):
    yield from itertools.islice(generator(dataset, batch_size), 2)
    hoard = []
    while len(hoard) < 1000:  # bounded, in case the cap should fail
        hoard.append(b"x" * (1 << 20))
    threading.Event().wait()


def ignores_sigterm(dataset, batch_size):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    return generator(dataset, batch_size)


def daemonises(dataset, batch_size):
    if not os.fork():
        os.setsid()
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        if not os.fork():
            signal.pause()
        os._exit(0)
    return generator(dataset, batch_size)


def runs_out_of_room_later(dataset, batch_size):
    yield [dataset[i] for i in range(batch_size)]
    with open("/dev/full", "wb", buffering=0) as full:
        yield full.write(b"a batch")


def tears_an_event(dataset, batch_size):
    """As a worker does that is killed while it reports a read."""
    with open(os.environ["LOADERGUARD_SCENARIO_FOLDER"] + "/events", "a") as events:
        events.write('\n{"event": "Read", "pi')
    return generator(dataset, batch_size)


def leaves_shared_memory(dataset, batch_size):
    open(f"/dev/shm/batch_{os.getpid()}_0", "w").close()  # the same one each time
    return generator(dataset, batch_size)


class HidesFromProc(JoinsWithoutDraining):
    def __iter__(self):
        ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)  # PR_SET_DUMPABLE
        return super().__iter__()


def replaces_its_worker_for_ever(dataset, batch_size):
    """Its processes hold the lock on a file, and a worker that nobody kills writes to it."""
    if "SURVIVORS" in os.environ:
        survivors = os.open(os.environ["SURVIVORS"], os.O_WRONLY)
        fcntl.flock(survivors, fcntl.LOCK_SH)
        print("Traceback (most recent call last):", file=sys.stderr, flush=True)
        signal.alarm(60)  # The loop must end even if nobody kills this process.
        workers = []
        for worker in iter(os.fork, 0):
            workers.append(worker)
            if len(workers) > 2:
                os.kill(workers[0], signal.SIGKILL)
                os.waitpid(workers.pop(0), 0)
        time.sleep(10)
        os.write(survivors, b"a worker outlived the script")
        os._exit(0)
    return generator(dataset, batch_size)
