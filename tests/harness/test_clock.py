"""The clock on plain process trees. Their waits are so long that only a skip can end them."""

import contextlib
import math
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

from loaderguard.observe.clock import SkippingClock
from loaderguard.observe.idle import IdlePeriod
from loaderguard.observe.linux.clock_library import NoClockError
from loaderguard.observe.linux.shared_clock import SharedClock, preloading_the_clock

WAITS = Path(__file__).with_name("waits.c")
IMPORTS = "import asyncio, ctypes, multiprocessing, os, queue, select, signal, socket, time\n"
IMPORTS += "from threading import Event, Thread\n"


class Tree:
    def __init__(self, shared, command, folder):
        self.root = subprocess.Popen(
            ["sh", "-c", '"$@"; exit', "sh", *map(str, command)],
            cwd=folder,
            env={**os.environ, **preloading_the_clock(folder), **shared.environment()},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        self.clock = SkippingClock(self.root.pid, shared)

    def output(self):
        """Skips whatever can be skipped, until the program ends."""
        while self.root.poll() is None:
            self.clock.skip(math.inf, self.clock.snapshot(), 0)
            time.sleep(0.001)
        said = self.root.stdout.read()
        assert self.root.returncode == 0, said
        return said.split()

    def asleep(self):
        """A snapshot once the program has printed a line, and then stopped running."""
        assert self.root.stdout.readline() == "ready\n"
        before = None
        while True:
            now = self.clock.snapshot()
            if now.threads == before and all(each.state == "S" for each in now.threads.values()):
                return now
            before = now.threads
            time.sleep(0.001)


@pytest.fixture
def start(tmp_path, needed):
    needed("cc", shutil.which("cc"))
    trees = []

    def start(*command, code=None):
        if code is not None:
            (tmp_path / "program.py").write_text(IMPORTS + textwrap.dedent(code))
            command = [*(command or [sys.executable]), "-u", "program.py"]
        trees.append(Tree(SharedClock(tmp_path), command, tmp_path))
        return trees[-1]

    yield start
    for tree in trees:
        if tree.root.poll() is None:
            os.killpg(tree.root.pid, signal.SIGKILL)
        tree.root.communicate()


@pytest.fixture(scope="module")
def waits(tmp_path_factory, needed):
    needed("cc", shutil.which("cc"))
    program = tmp_path_factory.mktemp("waits") / "waits"
    subprocess.run(["cc", "-pthread", "-o", program, WAITS], check=True)
    return program


@pytest.fixture(params=["ours", "3.7"])
def python(request):
    """Releases of Python make their waits with different calls."""
    return sys.executable if request.param == "ours" else request.getfixturevalue("python37")


@pytest.mark.parametrize("call", re.findall(r'CASE\("(.*?)"', WAITS.read_text()))
def test_each_call_of_libc_times_out_on_time(start, waits, call):
    took = [int(each) for each in start(waits, call).output()]
    assert len(took) == 6
    assert all(999 <= each < 1300 for each in took), took


def test_each_wait_of_python_times_out_on_time(start, python):
    code = """
        def get(queue_):
            try:
                queue_.get(timeout=1000)
            except queue.Empty:
                pass

        for wait in (
            lambda: time.sleep(1000),
            lambda: Event().wait(1000),
            lambda: get(queue.Queue()),
            lambda: get(queue.SimpleQueue()),
            lambda: get(multiprocessing.get_context("fork").Queue()),
            lambda: multiprocessing.get_context("fork").Semaphore(0).acquire(timeout=1000),
            lambda: select.select([], [], [], 1000),
            lambda: asyncio.run(asyncio.sleep(1000)),
        ):
            monotonic, date = time.monotonic(), time.time()
            wait()
            print(time.monotonic() - monotonic, time.time() - date)
    """
    took = [float(each) for each in start(python, code=code).output()]
    assert len(took) == 16
    assert all(999.99 <= each < 1300 for each in took), took


def test_threads_and_processes_wake_in_the_order_of_their_deadlines(start, python):
    code = """
        def say_after(seconds):
            time.sleep(seconds)
            os.write(1, b"%d " % seconds)

        if __name__ == "__main__":
            sleepers = [
                multiprocessing.get_context("fork").Process(target=say_after, args=(3000,)),
                multiprocessing.get_context("spawn").Process(target=say_after, args=(1000,)),
                Thread(target=say_after, args=(4000,)),
                Thread(target=say_after, args=(2000,)),
            ]
            for each in sleepers:
                each.start()
            for each in sleepers:
                each.join(9000)
            print("joined")
    """
    assert start(python, code=code).output() == ["1000", "2000", "3000", "4000", "joined"]


def test_no_timeout_fires_while_another_thread_computes(start, python):
    code = """
        def compute():
            while time.thread_time() < 0.3:
                pass
            done.set()

        done = Event()
        Thread(target=compute).start()
        print(done.wait(1000))
    """
    tree = start(python, code=code)
    assert tree.output() == ["True"]
    assert tree.clock.skipped == 0


def test_programs_own_signal_still_interrupts_a_wait(start, python):
    code = """
        def leave(*_):
            print(int(time.monotonic() - began) // 1000)
            os._exit(0)

        began = time.monotonic()
        signal.signal(signal.SIGTERM, leave)
        if not os.fork():
            time.sleep(1000)
            os.kill(os.getppid(), signal.SIGTERM)
            os._exit(0)
        Event().wait(5000)
    """
    assert start(python, code=code).output() == ["1"]


def test_skipped_time_is_idle_time(start):
    tree = start(code="print('ready'); time.sleep(1000)")
    idle = IdlePeriod(tree.asleep())
    for _ in range(3):
        idle.extend(tree.clock.skip(100, idle.latest, 0))
    assert 300 <= idle.asleep_seconds < 600
    assert tree.clock.skip(5000, idle.latest, 0) is None
    assert tree.clock.skipped <= 1000
    assert tree.output() == []


def test_time_by_which_the_observer_is_late_is_not_idle_time(start, tmp_path):
    tree = start(code="print('ready'); time.sleep(1000); signal.pause()")
    idle = IdlePeriod(tree.asleep())
    tree.clock._shared.advance_to(tree.clock.now() + 5000)
    idle.extend(tree.clock.snapshot())
    assert 700 < idle.seconds < 1300


def test_a_thread_that_ran_since_the_snapshot_forbids_a_skip(start):
    code = (
        "signal.signal(signal.SIGUSR1, lambda *_: print('ready')); print('ready'); time.sleep(1000)"
    )
    tree = start(code=code)
    stale = tree.asleep()
    os.kill(*stale.resident, signal.SIGUSR1)
    fresh = tree.asleep()
    assert tree.clock.skip(1, stale, 0) is None
    assert tree.clock.skip(1, fresh, 0) is not None


FORBIDDING = {
    "alarm": "signal.alarm(500)",
    "interval timer": "signal.setitimer(signal.ITIMER_REAL, 500)",
    "socket timeout": "a, b = socket.socketpair(); "
    "a.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, bytes([9, *[0] * 15]))",
    "fifo": "os.mkfifo('fifo'); os.open('fifo', os.O_RDWR)",
    "inotify": "ctypes.CDLL(None).inotify_init()",
    "device": "os.open('/dev/full', os.O_RDONLY)",
    "network": "a = socket.socket(); a.bind(('127.0.0.1', 0)); a.listen()",
    "unaccepted connection": "a = socket.socket(socket.AF_UNIX); a.connect('server')",
    "unrecorded wait": "Thread(target=signal.sigtimedwait, args=([signal.SIGUSR1], 500)).start()",
    "own use of the signal": "signal.signal(signal.SIGRTMIN + 6, print)",
}
HARMLESS = {
    "pipe": "os.pipe()",
    "socket pair": "a, b = socket.socketpair()",
    "socket whose peer has gone": "a = socket.socketpair()[0]",
    "untimed wait": "Thread(target=Event().wait).start()",
}


@pytest.mark.parametrize("case", [*FORBIDDING, *HARMLESS])
def test_what_could_end_the_sleep_early_forbids_a_skip(start, case, tmp_path):
    with contextlib.chdir(tmp_path), socket.create_server("server", family=socket.AF_UNIX):
        tree = start(code=f"{(FORBIDDING | HARMLESS)[case]}\nprint('ready')\ntime.sleep(1000)")
        tree.clock.skip(10, tree.asleep(), 0)
    assert (tree.clock.skipped > 0) == (case in HARMLESS)


def test_library_is_compiled_once(tmp_path, monkeypatch, needed):
    needed("cc", shutil.which("cc"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.raises(NoClockError, match="there is no C compiler 'no-such-compiler'"):
        preloading_the_clock(tmp_path)
    monkeypatch.setenv("CC", "false")
    with pytest.raises(NoClockError, match="false cannot compile the clock"):
        preloading_the_clock(tmp_path)
    monkeypatch.setenv("CC", "cc -Wall -Wextra -Werror")
    preloading_the_clock(tmp_path)
    monkeypatch.setenv("CC", "false")
    assert Path(preloading_the_clock(tmp_path)["LD_PRELOAD"].split()[-1]).is_file()
