"""Programs for `loaderguard watch`: `python watched.py NAME` runs the function of that name."""

import asyncio
import atexit
import contextlib
import itertools
import logging
import multiprocessing.connection
import os
import queue
import signal
import socket
import subprocess
import sys
import threading
import time
from time import sleep as pause

FORK = multiprocessing.get_context("fork")
LONG = 3.5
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


def sleeps_for_a_marker():
    while not os.path.exists("marker"):
        time.sleep(0.1)


def raises_at_exit():
    atexit.register(lambda: 1 / 0)


def leaves_a_process():
    if not os.fork():
        uploads()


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


def sleeps_under_another_name():
    for _ in range(10):
        pause(LONG / 10)


def waits_on_an_event_between_steps():
    stop = threading.Event()
    for _ in range(10):
        stop.wait(LONG / 10)


def sleeps_in_an_event_loop():
    async def steps():
        for _ in range(10):
            await asyncio.sleep(LONG / 10)

    asyncio.run(steps())


def waits_for_a_child_in_its_own_session():
    command = [sys.executable, __file__, "computes_in_silence"]
    subprocess.run(command, start_new_session=True, check=True)


def works_on_beside_a_locked_reader():
    with Locked.lock:
        reader = FORK.Process(target=lambda: Locked()[0], daemon=True)
        reader.start()
    computes_in_silence()
    computes_in_silence()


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
    def fetch():  # PyTorch reads its samples in a function of this name.
        threading.Event().wait()

    FORK.Process(target=fetch, daemon=True).start()
    sleeps_between_steps()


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


def echoes():
    print(input(), flush=True)
    print("to stderr", sys.stderr.isatty(), file=sys.stderr)


def wait_for_the_gate():
    """The test opens the gate with a connection to this socket."""
    with socket.socket(socket.AF_UNIX) as gate:
        gate.bind("gate")
        gate.listen()
        print("ready", flush=True)
        gate.accept()


def write_slowly(name, lines=20):
    with open(name, "w", buffering=1) as file:
        for _ in range(lines):
            file.write("line\n")
            time.sleep(0.1)


def poll_an_empty_queue():
    while True:
        with contextlib.suppress(queue.Empty):
            queue.Queue().get(timeout=0.2)


def saves_when_told_to_end():
    def save(*_):
        write_slowly("checkpoint")
        print("worker is alive:", worker.is_alive())
        sys.exit(0)

    worker = FORK.Process(target=threading.Event().wait, daemon=True)
    worker.start()
    signal.signal(signal.SIGTERM, save)
    poll_an_empty_queue()


def ends_at_once_while_its_child_saves():
    if not (child := os.fork()):
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
        signal.sigwait({signal.SIGTERM})
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})  # A second one would kill.
        write_slowly("checkpoint")
        os._exit(0)
    signal.signal(signal.SIGTERM, lambda *_: (os.kill(child, signal.SIGTERM), os._exit(0)))
    poll_an_empty_queue()


def logs_and_saves_after_a_silence():
    def save(*_):
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        time.sleep(LONG / 2)
        print("saving", flush=True)
        write_slowly("checkpoint")
        os._exit(0)

    signal.signal(signal.SIGTERM, save)
    poll_an_empty_queue()


def detaches_a_launcher():
    command = [sys.executable, __file__, "launches_ranks_that_end"]
    launcher = subprocess.Popen(command, start_new_session=True, stdout=subprocess.PIPE)
    launcher.stdout.readline()


def launches_ranks_that_end():
    ranks = [
        subprocess.Popen(["sleep", "9"], env={**os.environ, "RANK": rank}, start_new_session=True)
        for rank in "01"
    ]
    print("launched", flush=True)
    for rank in ranks:
        rank.wait()


def waits_for_its_childs_interrupt():
    done = threading.Event()
    signal.signal(signal.SIGINT, lambda *_: done.set())
    parent = os.getpid()
    FORK.Process(target=lambda: (sleeps_between_steps(), os.kill(parent, signal.SIGINT))).start()
    done.wait()


def waits_for_ever():
    threading.Event().wait()


def ignores_sigterm():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    poll_an_empty_queue()


def uploads():
    wait_for_the_gate()
    print("the upload goes on", file=sys.stderr, flush=True)
    print("uploaded", flush=True)


def detaches_an_upload():
    # A job that is its own only rank sets this, and its helper inherits it.
    os.environ["RANK"] = "0"
    subprocess.Popen([sys.executable, __file__, "uploads"], start_new_session=True)


def detaches_an_upload_and_hangs():
    detaches_an_upload()
    poll_an_empty_queue()


def launches_ranks_that_hang():
    for rank in "01":
        command = [sys.executable, __file__, "ignores_sigterm", *sys.argv[2:]]
        subprocess.Popen(command, env={**os.environ, "RANK": rank}, start_new_session=True)
    while True:
        time.sleep(0.1)


def waits_twice():
    for _ in range(2):
        wait_for_the_gate()
        os.unlink("gate")
        sys.stdin.readline()


if __name__ == "__main__":
    globals()[sys.argv[1]]()
