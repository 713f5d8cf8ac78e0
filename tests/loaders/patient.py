"""Loaders that wait with timeouts. They run on Python 3.7."""

import contextlib
import os
import queue
import threading
import time


def polls_for_ever(dataset):
    yield [dataset[0]]
    empty = queue.Queue()
    while True:
        with contextlib.suppress(queue.Empty):
            yield empty.get(timeout=0.5)


def sleeps_before_the_end(dataset, seconds):
    for index in range(len(dataset)):
        yield [dataset[index]]
    time.sleep(seconds)


def sleeps_within_the_contract(dataset):
    return sleeps_before_the_end(dataset, 2.3)


def sleeps_too_long(dataset):
    return sleeps_before_the_end(dataset, 4)


def works_in_bursts(dataset):
    """Its thread is busy for a fifth of the time, but never for long."""

    def housekeeping():
        while True:
            until = time.thread_time() + 0.3
            while time.thread_time() < until:
                pass
            time.sleep(1.2)

    threading.Thread(target=housekeeping, daemon=True).start()
    return ([dataset[index]] for index in range(len(dataset)))


def waits_for_another_program(dataset):
    """It asks for its last sample in a file, and polls for an answer that /proc cannot foresee."""
    for index in range(len(dataset) - 1):
        yield [dataset[index]]
    request = f"request-{os.getpid()}"
    open(request, "w").close()
    give_up = time.monotonic() + 2
    while os.path.exists(request):
        if time.monotonic() > give_up:
            raise TimeoutError("no answer")
        time.sleep(0.25)
    yield [dataset[len(dataset) - 1]]


def gives_up_after_30_s(dataset):
    out = queue.Queue()

    def fill():
        for index in range(len(dataset)):
            out.put([dataset[index]])

    threading.Thread(target=fill, daemon=True).start()
    for _ in range(len(dataset)):
        yield out.get(timeout=30)
