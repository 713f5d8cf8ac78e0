import ctypes
import multiprocessing
import os
import signal
import socket
import struct
import sys
import threading

import pytest

from loaderguard.loader import DataLoader, WorkerError, WorkerTimeoutError
from loaderguard.loader.wire import Wire

FORK = {"num_workers": 2, "multiprocessing_context": "fork"}


class At:
    """0, 1, 2 ..., but reading sample 5 calls `act`."""

    def __init__(self, act):
        self.act = act

    def __len__(self):
        return 12

    def __getitem__(self, index):
        return self.act() if index == 5 else index


class Raises:
    def __init__(self, kind, *arguments):
        self.kind, self.arguments = kind, arguments

    def __call__(self):
        raise self.kind(*self.arguments)


class TwoPartError(Exception):
    def __init__(self, path, line):
        super().__init__(f"{path}:{line}")
        self.line = line


class LockedError(Exception):
    def __init__(self, message):
        super().__init__(message)
        self.lock = threading.Lock()


def test_error_arrives_in_its_place_with_its_type_and_the_epoch_goes_on(any_mode):
    iterator = iter(DataLoader(At(Raises(TwoPartError, "a.csv", 3)), 4, **any_mode))
    assert next(iterator).tolist() == [0, 1, 2, 3]
    with pytest.raises(TwoPartError, match=r"a\.csv:3") as raised:
        next(iterator)
    assert raised.value.line == 3
    assert next(iterator).tolist() == [8, 9, 10, 11]


def test_error_carries_the_workers_traceback(start_method):
    with pytest.raises(KeyError) as raised:
        list(
            DataLoader(
                At(Raises(KeyError, "k")), num_workers=1, multiprocessing_context=start_method
            )
        )
    assert "in __getitem__" in str(raised.value.__cause__)


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (Raises(LockedError, "no disk"), "cannot be pickled: .*LockedError: no disk"),
        (threading.Lock, "batch cannot be pickled.*lock"),
        (lambda: sys.exit(0), "sys.exit with status 0"),
        (lambda: os._exit(0), r"worker 1 \(pid \d+\) exited with status 0"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "killed by SIGKILL"),
    ],
)
def test_what_a_worker_cannot_send_is_a_clear_error(act, message):
    loader = DataLoader(At(act), persistent_workers=True, **FORK)
    with pytest.raises(WorkerError, match=message):
        list(loader)
    loader.dataset.act = int
    if "pid" in message or "SIGKILL" in message:  # the next epoch has new workers
        assert len(list(loader)) == 12


@pytest.mark.parametrize("batch_size", [2, None])
def test_stray_stop_iteration_does_not_end_the_epoch_quietly(batch_size, any_mode):
    with pytest.raises(RuntimeError, match="raised StopIteration"):
        list(DataLoader(At(Raises(StopIteration)), batch_size, **any_mode))


def test_death_in_the_middle_of_a_write_while_a_grandchild_holds_the_socket():
    def half_write_then_die():
        def send(wire, message):
            wire.socket.sendall(struct.pack("!Q", 1000) + b"half")
            if os.fork() == 0:
                wire.socket.setblocking(True)
                while wire.socket.recv(1024):
                    pass
            os._exit(3)

        Wire.send = send

    with pytest.raises(WorkerError, match="exited with status 3"):
        list(DataLoader(At(half_write_then_die), **FORK))


def time_out_at_sample_5(iterator, entered):
    """The timeout is cut once the read is stuck, as a busy machine can delay any other read."""
    next(iterator)
    entered.acquire()
    iterator._epoch._timeout = 0.1
    next(iterator)


def test_timeout_shows_the_sample_and_the_stack_and_ends_the_worker(impatient):
    entered = multiprocessing.Semaphore(0)

    def stuck_holding_the_gil():
        entered.release()
        ctypes.PyDLL(None).sleep(1000)
        ctypes.PyDLL(None).sleep(1000)

    iterator = iter(DataLoader(At(stuck_holding_the_gil), 4, timeout=3600, **FORK))
    with pytest.raises(
        WorkerTimeoutError, match=r"(?s)worker 1 is reading sample 5\n.*stuck_holding_the_gil"
    ):
        time_out_at_sample_5(iterator, entered)
    assert not multiprocessing.active_children()


def test_timeout_of_a_thread():
    entered, gate = threading.Semaphore(0), threading.Event()

    def stuck():
        entered.release()
        gate.wait()

    iterator = iter(DataLoader(At(stuck), 4, timeout=3600, prefetch_thread=True))
    pool = iterator._epoch.pool
    halt = pool.halt
    pool.halt = lambda: (halt(), gate.set())
    with pytest.raises(WorkerTimeoutError, match=r"(?s)reading sample 5\n.*in stuck"):
        time_out_at_sample_5(iterator, entered)


def test_timeout_is_the_loaders_argument(impatient):
    never = multiprocessing.Semaphore(0)
    with pytest.raises(WorkerTimeoutError, match=r"after 0\.01 s"):
        list(DataLoader([0], collate_fn=lambda _: never.acquire(), timeout=0.01, **FORK))


def test_failed_worker_init_ends_the_epoch():
    iterator = iter(DataLoader(range(9), worker_init_fn=lambda _: 1 / 0, **FORK))
    with pytest.raises(ZeroDivisionError):
        next(iterator)
    with pytest.raises(RuntimeError, match="start-up"):
        next(iterator)


def test_sampler_error_comes_after_the_batches_before_it(any_mode):
    def sampler():
        yield from range(3)
        raise OSError("index file")

    iterator = iter(DataLoader(range(9), sampler=sampler(), **any_mode))
    assert [next(iterator).item() for _ in range(3)] == [0, 1, 2]
    with pytest.raises(OSError, match="index file"):
        next(iterator)


def test_out_of_order_does_not_wait_for_a_slow_batch():
    gate = multiprocessing.Event()
    iterator = iter(DataLoader(At(lambda: gate.wait() and 5), in_order=False, **FORK))
    early = [next(iterator).item() for _ in range(9)]
    gate.set()
    assert 5 not in early
    assert sorted(early + [each.item() for each in iterator]) == list(range(12))


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_group_signal_is_the_parents_business_and_the_epoch_goes_on(name, start_method, program):
    done = program(
        """
        import os, pathlib, signal, sys, time
        def collate(samples):
            if samples == [5]:
                parent = pathlib.Path(f"/proc/{os.getpgid(0)}/wchan")
                while not os.path.exists("asking") or "poll" not in parent.read_text():
                    time.sleep(0.001)
                os.killpg(0, getattr(signal, sys.argv[1]))
                while not os.path.exists("handled"):
                    time.sleep(0.001)
            return samples[0]
        if __name__ == "__main__":
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, signal.default_int_handler)
            options = dict(collate_fn=collate, multiprocessing_context=sys.argv[2])
            iterator = iter(DataLoader(range(8), num_workers=2, **options))
            taken = [next(iterator) for _ in range(5)]
            while not iterator._epoch.pool.inboxes[0]:  # so that only the signal can wake us
                iterator._epoch.pool.collect(None)
            try:
                open("asking", "w").close()
                next(iterator)
            except KeyboardInterrupt:
                open("handled", "w").close()
            print(taken + list(iterator))
        """,
        name,
        start_method,
    )
    assert (done.stdout, done.stderr) == ("[0, 1, 2, 3, 4, 5, 6, 7]\n", "")


def test_stuck_workers_end_with_a_killed_parent(start_method, program):
    # The run returns only once every holder of its output pipe has ended.
    done = program(
        """
        import ctypes, os, signal, sys
        def collate(samples):
            os.kill(os.getpgid(0), signal.SIGKILL)
            ctypes.PyDLL(None).sleep(1000)
        if __name__ == "__main__":
            options = dict(collate_fn=collate, multiprocessing_context=sys.argv[1])
            list(DataLoader(range(1), num_workers=2, **options))
        """,
        start_method,
    )
    assert done.returncode == -signal.SIGKILL


def test_error_whose_text_holds_an_address_keeps_its_type():
    with pytest.raises(KeyError):
        list(DataLoader(At(Raises(KeyError, object())), **FORK))


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_worker_that_dies_before_it_has_its_dataset(method, program):
    done = program(
        f"""
        import os
        if __name__ != "__main__":
            os._exit(4)
        list(DataLoader(bytes(1 << 22), num_workers=1, multiprocessing_context={method!r}))
        """
    )
    assert done.returncode == 1
    assert method == "forkserver" or "exited with status 4" in done.stderr


def test_dataset_with_a_shared_value_reaches_a_new_interpreter(start_method):
    value = multiprocessing.get_context(start_method).Value("i", 7)
    loader = DataLoader(
        [value], num_workers=1, collate_fn=first_value, multiprocessing_context=start_method
    )
    assert list(loader) == [7]


def first_value(samples):
    return samples[0].value


def test_half_a_message_is_never_waited_for():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.sendall(struct.pack("!Q", 1000))
        assert Wire(ours).receive(block=False) == []
