"""A close or a signal at every line of an epoch's start and end leaves nothing behind."""

import errno
import gc
import itertools
import multiprocessing
import os
import signal
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from loaderguard import loader as package
from loaderguard.loader import DataLoader, interrupts, libc
from loaderguard.loader.errors import StoppedError

FORK = {"num_workers": 2, "multiprocessing_context": "fork"}
LARGE = [np.zeros(5000)] * 2
OURS = str(Path(package.__file__).parent)

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


def resources():
    tasks = Path("/proc/self/task").iterdir()
    children = {pid for task in tasks for pid in children_of(task)}
    return len(os.listdir("/proc/self/fd")), children


def children_of(task):
    try:
        return (task / "children").read_text().split()
    except OSError:  # The thread has just ended.
        return []


class AtLine:
    """Calls `act` before the first run of the n-th distinct line of the loader or of a fork."""

    def __init__(self, number, act):
        self.number, self.act, self.seen, self.pid = number, act, set(), os.getpid()
        self.place = None

    def __enter__(self):
        sys.settrace(self.trace)
        return self

    def __exit__(self, *_):
        sys.settrace(None)

    def trace(self, frame, event, _):
        file = frame.f_code.co_filename
        if self.place or os.getpid() != self.pid or not (OURS in file or "popen_fork" in file):
            return None
        if event == "line":
            self.seen.add((file, frame.f_lineno))
            if len(self.seen) > self.number:
                self.place = f"{file}:{frame.f_lineno}"
                self.act()
        return self.trace


def close_from_a_thread(loader, threads):
    """Return once `close` has returned, or is past its halt and may be waiting for the caller."""
    threads.append(threading.Thread(target=loader.close))
    threads[0].start()
    while threads[0].is_alive():
        frame = sys._current_frames().get(threads[0].ident)
        owned = any(pool._lock._is_owned() for pool in loader._pools if hasattr(pool, "_lock"))
        if owned and frame and frame.f_code.co_name == "join":
            return
        threads[0].join(0.0005)


@pytest.mark.parametrize(
    "options", [FORK, {"num_workers": 2, "worker_type": "thread"}], ids=["processes", "threads"]
)
@pytest.mark.slow
def test_close_from_another_thread_at_any_line(options):
    before = resources()
    for number in itertools.count():
        loader, threads = DataLoader(LARGE, **options), []
        with AtLine(number, lambda: close_from_a_thread(loader, threads)) as moment:  # noqa: B023
            try:
                outcome = len(list(loader))
            except StoppedError as error:
                outcome = error  # It keeps the frames, so no finaliser can do the work.
        if not threads:
            break
        threads[0].join()
        assert outcome == 2 or "closed" in str(outcome), moment.place
        assert resources() == before, moment.place
    assert number > 100


@pytest.fixture
def idle_thread():
    """A thread that does not block signals, as a progress bar or a logger has."""
    done = threading.Event()
    thread = threading.Thread(target=done.wait)
    thread.start()
    yield thread
    done.set()
    thread.join()


@pytest.mark.sampled(one_in=2)
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGUSR1])
@pytest.mark.slow
def test_a_handler_that_raises_at_any_line(number, monkeypatch, mapped_slots):
    def deliver():
        # Python calls the handler like this, whichever thread the kernel gave the signal to.
        signal.getsignal(number)(number, None)

    unraisable = set()
    monkeypatch.setattr(sys, "unraisablehook", lambda event: unraisable.add(event.exc_type))
    monkeypatch.setattr(interrupts, "repeat_ctrl_c", int)
    original = signal.signal(number, signal.default_int_handler)
    before, interrupted = (resources(), mapped_slots()), 0
    try:
        for line in itertools.count():
            with DataLoader(LARGE, **FORK) as loader:
                try:
                    with AtLine(line, deliver) as moment:
                        list(loader)
                except KeyboardInterrupt:
                    interrupted += 1
            if moment.place is None:
                break
            if (resources(), mapped_slots()) != before:
                gc.collect()
            assert (resources(), mapped_slots()) == before, moment.place
            signal.signal(number, signal.default_int_handler)
    finally:
        signal.signal(number, original)
    assert interrupted > 100
    assert unraisable <= {KeyboardInterrupt, ResourceWarning}


def test_real_ctrl_c_just_after_the_fork(idle_thread, monkeypatch):
    def fork():
        if pid := real_fork():
            signal.pthread_kill(idle_thread.ident, signal.SIGINT)
            os.read(woken, 1)
        return pid

    real_fork, (woken, waker) = os.fork, os.pipe()
    os.set_blocking(waker, False)
    monkeypatch.setattr(os, "fork", fork)
    before, previous = resources(), signal.set_wakeup_fd(waker)
    try:
        with pytest.raises(KeyboardInterrupt):
            iter(DataLoader(range(9), **FORK))
        assert resources() == before
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.set_wakeup_fd(previous)
        os.close(woken)
        os.close(waker)


def test_a_second_ctrl_c_is_not_deferred():
    reached = []

    def interrupt_twice():
        with interrupts.deferred():
            for count in (1, 2):
                signal.raise_signal(signal.SIGINT)
                reached.append(count)

    with pytest.raises(KeyboardInterrupt):
        interrupt_twice()
    assert reached == [1]


def test_a_native_handler_survives_the_start(program):
    done = program("""
        import faulthandler, signal
        if __name__ == "__main__":
            signal.signal(signal.SIGUSR1, lambda *_: print("python"))
            faulthandler.register(signal.SIGUSR1, chain=True)
            list(DataLoader(range(2), num_workers=1))
            signal.raise_signal(signal.SIGUSR1)
    """)
    assert done.stdout == "python\n"
    assert "most recent call first" in done.stderr


def test_ctrl_c_during_the_shutdown_after_a_break_is_not_lost(program):
    done = program("""
        import signal, time
        from loaderguard.loader.processes import Child
        reap = Child.reap
        def interrupted(child, deadline):
            signal.raise_signal(signal.SIGINT)
            reap(child, deadline)
        if __name__ == "__main__":
            Child.reap = interrupted
            try:
                for batch in DataLoader(range(99), num_workers=1):
                    break
                while True:
                    time.sleep(0.001)
            except KeyboardInterrupt:
                print("interrupted")
    """)
    assert (done.stdout, done.stderr) == ("interrupted\n", "")


WITHOUT = {
    "python's calls": "for name in ('pidfd_open', 'memfd_create'): vars(os).pop(name, None)",
    "the kernel's pidfd": "libc.pidfd_open = lambda pid: os.close(-1)",
}


@pytest.mark.parametrize("missing", WITHOUT)
def test_the_fork_servers_death_is_not_a_workers(missing, program):
    done = program(f"""
        import multiprocessing.forkserver, os, signal
        from loaderguard.loader import libc
        {WITHOUT[missing]}
        if __name__ == "__main__":
            iterator = iter(DataLoader(range(50), 1, num_workers=2,
                                       multiprocessing_context="forkserver"))
            next(iterator), next(iterator)
            server = multiprocessing.forkserver._forkserver._forkserver_pid
            os.kill(server, signal.SIGTERM)
            os.waitid(os.P_PID, server, os.WEXITED | os.WNOWAIT)
            print(len(list(iterator)))
    """)
    assert (done.stdout, done.stderr) == ("48\n", "")


def test_a_death_is_reported_where_the_kernel_has_no_pidfd(monkeypatch):
    def missing(pid):
        raise OSError(errno.ENOSYS, "pidfd_open")

    monkeypatch.setattr(libc, "pidfd_open", missing)
    with pytest.raises(package.WorkerError, match="exited with status 1"):
        list(DataLoader([1], collate_fn=lambda _: os._exit(1), timeout=60, **FORK))
    assert not multiprocessing.active_children()


def test_shared_memory_needs_no_memfd_in_python(monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    batch = next(iter(DataLoader(LARGE, 2, **FORK)))
    maps = Path("/proc/self/maps").read_text().splitlines()
    assert any(f"{batch.ctypes.data:x}-" in line and "loader-batch" in line for line in maps)
