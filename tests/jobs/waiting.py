"""Healthy jobs, each with one kind of long and silent wait. `python waiting.py NAME` runs one.

Each function of `WAITS` is the job's wait. The other program, whose answer ends that wait, is
`python waiting.py NAME answer`. It starts first, and answers once it reads a line.
"""

import asyncio
import concurrent.futures
import contextlib
import ctypes
import fcntl
import mmap
import multiprocessing
import os
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

STATUS = 5
CHECKPOINT = b"weights" * 10_000
FORK = multiprocessing.get_context("fork")
LIBC = ctypes.CDLL(None)
LIBC.sem_open.restype = ctypes.c_void_p
WAITS = {}


def answered_by(answer):
    def register(wait):
        WAITS[wait.__name__] = wait, contextlib.contextmanager(answer)
        return wait

    return register


def a_server():
    with socket.create_server(("127.0.0.1", 0)) as server:
        Path("port").write_text(str(server.getsockname()[1]))
        yield
        server.accept()[0].sendall(b"!")


def connected():
    return socket.create_connection(("127.0.0.1", int(Path("port").read_text())))


@answered_by(a_server)
def for_a_socket():
    with connected() as connection:
        connection.recv(1)


@answered_by(a_server)
def in_a_select_with_a_timeout():
    with connected() as connection:
        select.select([connection], [], [], 600)


@answered_by(a_server)
def in_an_event_loop():
    async def ask():
        reader, _writer = await asyncio.open_connection(sock=connected())
        await reader.read(1)

    asyncio.run(ask())


@answered_by(a_server)
def for_a_future():
    with concurrent.futures.ThreadPoolExecutor() as pool:
        pool.submit(for_a_socket).result()


@answered_by(a_server)
def for_a_child():
    child = FORK.Process(target=for_a_socket)
    child.start()
    child.join()


@answered_by(a_server)
def at_a_barrier():
    barrier = FORK.Barrier(2)
    FORK.Process(target=lambda: (for_a_socket(), barrier.wait())).start()
    barrier.wait()


@answered_by(a_server)
def for_sigchld():
    has_ended = threading.Event()
    signal.signal(signal.SIGCHLD, lambda *_: has_ended.set())
    if not os.fork():
        for_a_socket()
        os._exit(0)
    has_ended.wait()


@answered_by(a_server)
def for_a_lock_that_a_daemon_releases():
    done = FORK.Semaphore(0)
    if not os.fork():
        os.setsid()
        if not os.fork():
            for_a_socket()
            done.release()
        os._exit(0)
    os.wait()
    done.acquire()


def a_lock_holder():
    with open("lock", "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        fcntl.lockf(file, fcntl.LOCK_EX)
        yield


@answered_by(a_lock_holder)
def for_a_file_lock():
    with open("lock", "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)


@answered_by(a_lock_holder)
def for_a_record_lock():
    with open("lock", "w") as file:
        fcntl.lockf(file, fcntl.LOCK_EX)


def a_fifo_writer():
    os.mkfifo("fifo")
    with open("fifo", "r+b", buffering=0) as fifo:
        yield
        fifo.write(b"!")


@answered_by(a_fifo_writer)
def for_a_fifo():
    with open("fifo", "rb", buffering=0) as fifo:
        fifo.read(1)


def named_semaphore():
    name = f"/test{os.stat('.').st_ino}x".encode()
    return name, ctypes.c_void_p(LIBC.sem_open(name, os.O_CREAT, 0o600, 0))


def a_later_opener():
    yield
    name, semaphore = named_semaphore()
    LIBC.sem_unlink(name)
    LIBC.sem_post(semaphore)


@answered_by(a_later_opener)
def for_a_named_semaphore():
    LIBC.sem_wait(named_semaphore()[1])


def mapped_semaphore():
    with open("semaphore", "r+b") as file:
        return ctypes.byref(ctypes.c_char.from_buffer(mmap.mmap(file.fileno(), 0)))


def a_sharer_of_a_file():
    Path("semaphore").write_bytes(bytes(64))
    LIBC.sem_init(mapped_semaphore(), 1, 0)
    yield
    LIBC.sem_post(mapped_semaphore())


@answered_by(a_sharer_of_a_file)
def for_a_semaphore_in_a_file():
    LIBC.sem_wait(mapped_semaphore())


def a_scheduler():
    yield
    os.kill(int(Path("pid").read_text()), signal.SIGRTMIN)


@answered_by(a_scheduler)
def for_a_signal():
    resumed = threading.Event()
    signal.signal(signal.SIGRTMIN, lambda *_: resumed.set())
    Path("pid").write_text(str(os.getpid()))
    resumed.wait()


@answered_by(a_scheduler)
def in_one_sleep():
    signal.signal(signal.SIGRTMIN, signal.default_int_handler)
    Path("pid").write_text(str(os.getpid()))
    with contextlib.suppress(KeyboardInterrupt):
        time.sleep(600)


@answered_by(a_scheduler)
def for_a_command():
    subprocess.run(["sh", "-c", "echo $$ > pid; exec sleep 600"])


if __name__ == "__main__":
    wait, answer = WAITS[sys.argv[1]]
    if sys.argv[2:] == ["answer"]:
        with answer():
            print("ready", flush=True)
            sys.stdin.readline()
    else:
        wait()
        Path("checkpoint").write_bytes(CHECKPOINT)
        sys.exit(STATUS)
