"""Programs for `loaderguard watch`: `python watched.py NAME` runs the function of that name."""

import atexit
import itertools
import logging
import multiprocessing.connection
import os
import queue
import signal
import subprocess
import sys
import threading
import time

FORK = multiprocessing.get_context("fork")
LONG = 2.5
"""Longer than the --hang-after that the tests give, and than a proof of deadlock takes."""


def in_background(function, daemon=True):
    thread = threading.Thread(target=function, daemon=daemon)
    thread.start()
    return thread


def poll_for_ever():
    while True:
        multiprocessing.connection.wait([], 0.2)


def log_for_ever():
    while True:
        print("alive", file=sys.stderr, flush=True)
        time.sleep(0.2)


def waits_for_a_child_that_waits():
    never = FORK.Event()
    child = FORK.Process(target=lambda: never.wait())
    child.start()
    child.join()


def exit_joins_a_producer():
    batches = queue.Queue(1)

    def fill():
        for number in itertools.count():
            batches.put(number)

    FORK.Process(target=poll_for_ever, daemon=True).start()
    in_background(fill, daemon=False)
    batches.get()


class Locked:
    lock = threading.Lock()

    def __getitem__(self, index):
        with self.lock:
            return index


def forks_with_a_lock_held():
    with Locked.lock:
        FORK.Process(target=lambda: Locked()[0]).start()
    log_for_ever()


def worker_has_died():
    batches = FORK.Queue()
    FORK.Process(target=os._exit, args=(1,)).start()
    in_background(log_for_ever)
    while True:
        try:
            return batches.get(timeout=0.3)
        except queue.Empty:
            continue


def spins_for_a_batch():
    batches = queue.Queue()
    while batches.empty():
        pass


def sleeps_for_a_marker():
    while not os.path.exists("marker"):
        time.sleep(0.1)


def raises_at_exit():
    atexit.register(lambda: 1 / 0)


def leaves_a_process():
    if not os.fork():
        threading.Event().wait()


def leaves_shared_memory():
    with open(f"/dev/shm/{sys.argv[2]}", "w"):
        print("made", flush=True)
        time.sleep(1)


def computes_in_silence():
    end, total = time.monotonic() + LONG, 0
    while time.monotonic() < end:
        total += 1


def sleeps_between_steps():
    for _ in range(10):
        time.sleep(LONG / 10)


def waits_for_a_slow_thread():
    in_background(sleeps_between_steps).join()


def polls_a_slow_prefetcher():
    batches = queue.Queue()

    def fill():
        while True:
            time.sleep(LONG / 10)
            batches.put(0)

    in_background(fill)
    for _ in range(10):
        batches.get(timeout=5)


def has_a_helper_that_waits_for_ever():
    helper = subprocess.Popen([sys.executable, "-c", "import threading; threading.Event().wait()"])
    sleeps_between_steps()
    helper.kill()
    helper.wait()


def logs_an_error():
    try:
        raise OSError("a damaged sample")
    except OSError:
        logging.exception("skipped")


def loses_a_thread_and_goes_on():
    in_background(lambda: 1 / 0).join()
    sleeps_between_steps()


def has_a_child_that_finishes_later():
    subprocess.Popen(["sleep", "1"])


def fails_and_leaves_a_mess():
    atexit.register(lambda: 1 / 0)
    sys.exit(7)


def echoes():
    print(input(), flush=True)
    print("to stderr", sys.stderr.isatty(), file=sys.stderr)


def counts_signals():
    awaited, interrupts = {signal.SIGINT, signal.SIGTERM}, 0
    signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    print("ready", flush=True)
    while signal.sigwait(awaited) == signal.SIGINT:
        interrupts += 1
        print("woken", flush=True)
    sys.exit(40 + interrupts)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
