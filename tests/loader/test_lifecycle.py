import gc
import multiprocessing
import multiprocessing.connection
import os
import signal
import socket
import threading
import weakref

import numpy as np
import pytest

from loaderguard.loader import DataLoader, get_execution_mode, set_execution_mode
from loaderguard.loader.threads import ThreadPool


def running():
    threads = [thread for thread in threading.enumerate() if thread.name.startswith("loader-")]
    return len(threads) + len(multiprocessing.active_children())


@pytest.fixture(autouse=True)
def _without_the_cycle_collector():
    gc.disable()
    yield
    gc.enable()


def test_dropping_the_iterator_stops_the_workers(background):
    iterator = iter(DataLoader(range(100), **background))
    next(iterator)
    assert running()
    del iterator
    assert not running()


def test_the_end_of_the_epoch_stops_the_workers(background):
    iterator = iter(DataLoader(range(3), **background))
    assert len(list(iterator)) == 3
    assert not running()
    assert list(iterator) == []


def test_close_is_final_and_an_unfinished_epoch_does_not_look_finished(any_mode):
    with DataLoader(range(100), **any_mode) as loader:
        iterator = iter(loader)
        next(iterator)
    assert not running()
    for attempt in (lambda: next(iterator), lambda: iter(loader)):
        with pytest.raises(RuntimeError, match="closed"):
            attempt()


def test_close_wakes_a_consumer_in_another_thread(impatient):
    entered, never = multiprocessing.Event(), multiprocessing.Lock()
    never.acquire()
    loader = DataLoader(
        [0],
        num_workers=1,
        collate_fn=lambda _: (entered.set(), never.acquire()),
        multiprocessing_context="fork",
    )
    iterator = iter(loader)
    closer = threading.Thread(target=lambda: (entered.wait(), loader.close()))
    closer.start()
    with pytest.raises(RuntimeError, match="closed"):
        next(iterator)
    closer.join()
    assert not running()


def worker_identity(_):
    return os.getpid(), threading.current_thread().ident


def test_persistent_workers_survive_a_break_and_go_with_the_loader(background):
    loader = DataLoader(
        range(50), collate_fn=worker_identity, persistent_workers=True, **background
    )
    old = iter(loader)
    assert next(old) == next(iter(loader))
    with pytest.raises(RuntimeError, match="newer iterator"):
        next(old)
    del loader
    assert not running()


def mode_name(_):
    return get_execution_mode().value


def test_persistent_workers_follow_the_execution_mode(start_method):
    loader = DataLoader(
        [0],
        num_workers=1,
        collate_fn=mode_name,
        persistent_workers=True,
        multiprocessing_context=start_method,
    )
    assert list(loader) == ["dynamic"]
    set_execution_mode("static")
    try:
        assert list(loader) == ["static"]
    finally:
        set_execution_mode("dynamic")


def test_it_stops_before_exit_hooks_but_after_the_programs_own_threads(program):
    done = program("""
        import atexit, threading
        iterator = iter(DataLoader(range(100), prefetch_thread=True))
        def train():
            threading.main_thread().join()
            print(next(iterator))
        threading.Thread(target=train).start()
        atexit.register(lambda: print(threading.active_count()))
    """)
    assert (done.stdout.split(), done.stderr) == (["[0]", "1"], "")


def test_a_child_process_may_exit_with_its_iterator_kept(program):
    done = program("""
        import multiprocessing
        def train():
            global kept
            kept = iter(DataLoader(range(100), num_workers=2))
            print(next(kept), flush=True)
        if __name__ == "__main__":
            child = multiprocessing.Process(target=train)
            child.start()
            child.join()
    """)
    assert (done.stdout, done.stderr) == ("[0]\n", "")


def test_a_forked_childs_exit_leaves_the_workers_alone(program):
    done = program("""
        import os, sys, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        if __name__ == "__main__":
            iterator = iter(DataLoader(range(100), num_workers=2))
            if os.fork() == 0:
                sys.exit()
            os.wait()
            print(len(list(iterator)))
    """)
    assert (done.stdout, done.stderr) == ("100\n", "")


class Calls:
    def __init__(self, read):
        self.read = read

    def __len__(self):
        return 100

    def __getitem__(self, index):
        return self.read(index)


def test_nothing_keeps_the_dataset_or_the_pool(background):
    dataset = Calls(int)
    iterator = iter(DataLoader(dataset, **background))
    gone = [weakref.ref(dataset), weakref.ref(iterator._lease.part)]
    del dataset, iterator
    assert [each() for each in gone] == [None, None]


def test_a_thread_stops_in_mid_batch():
    reads, started = [], threading.Event()

    def read(index):
        reads.append(index)
        started.wait()
        loader.close()
        return index

    loader = DataLoader(Calls(read), batch_size=50, prefetch_thread=True)
    iterator = iter(loader)
    (thread,) = iterator._lease.part.threads
    started.set()
    thread.join()
    assert reads == [0]


def test_close_wakes_the_consumer_of_a_stuck_thread_and_warns(monkeypatch):
    monkeypatch.setattr(ThreadPool, "grace", 0)
    entered, released, raised = threading.Event(), threading.Event(), []
    loader = DataLoader(Calls(lambda _: (entered.set(), released.wait())), prefetch_thread=True)
    iterator = iter(loader)
    pool = iterator._lease.part
    entered.wait()
    pool.collect(None)  # the acknowledgement, after which nothing more can come

    def consume():
        with pytest.raises(RuntimeError) as error:
            next(iterator)
        raised.append(error)

    consumer = threading.Thread(target=consume, daemon=True)
    consumer.start()
    while not pool.is_waiting:
        os.sched_yield()
    with pytest.warns(RuntimeWarning, match="still inside the dataset"):
        loader.close()
    consumer.join()
    released.set()
    pool.threads[0].join()
    assert raised[0].match("closed")


def test_workers_end_by_themselves_and_every_socket_is_closed(program):
    done = program("""
        import multiprocessing, warnings
        from loaderguard.loader.processes import ProcessPool
        warnings.simplefilter("always", ResourceWarning)
        ProcessPool.grace = 3600
        if __name__ == "__main__":
            iterator = iter(DataLoader(range(100), num_workers=2))
            workers = multiprocessing.active_children()
            del iterator
            print([worker.exitcode for worker in workers])
    """)
    assert (done.stdout, done.stderr) == ("[0, 0]\n", "")


def test_a_loader_started_after_the_main_thread_is_stopped_at_exit_too(program):
    done = program("""
        import atexit, threading
        def train():
            global kept
            threading.main_thread().join()
            kept = iter(DataLoader(range(100), prefetch_thread=True))
        atexit.register(lambda: print(threading.active_count()))
        threading.Thread(target=train).start()
    """)
    assert done.stdout == "1\n"


@pytest.mark.parametrize("server", [False, True])
def test_a_forked_child_gets_persistent_workers_of_its_own(background, server, program):
    done = program(f"""
        import multiprocessing, os, sys, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        if __name__ == "__main__":
            if {server}:
                multiprocessing.set_start_method("forkserver")
            loader = DataLoader(range(10), persistent_workers=True, **{background})
            list(loader)
            if os.fork():
                os.wait()
            print(len(list(loader)))
    """)
    assert (done.stdout, done.stderr) == ("10\n10\n", "")


def test_after_a_workers_death_the_iterator_says_how_to_go_on():
    iterator = iter(DataLoader(Calls(os._exit), num_workers=1))
    with pytest.raises(RuntimeError, match="exited with status 0"):
        next(iterator)
    with pytest.raises(RuntimeError, match="ended by WorkerError; iterate the loader again"):
        next(iterator)


def signal_state(_):
    return signal.set_wakeup_fd(-1), signal.pthread_sigmask(signal.SIG_BLOCK, [])


def test_worker_neither_wakes_the_parents_event_loop_nor_blocks_signals():
    loader = DataLoader([0], num_workers=1, collate_fn=signal_state, multiprocessing_context="fork")
    with socket.socket(socket.AF_UNIX) as waker:
        waker.setblocking(False)
        before = signal.set_wakeup_fd(waker.fileno())
        try:
            assert list(loader) == [(-1, set())]
        finally:
            signal.set_wakeup_fd(before)


def test_a_default_socket_timeout_does_not_reach_the_workers(program):
    done = program("""
        import socket
        socket.setdefaulttimeout(0)
        if __name__ == "__main__":
            # With this setting, multiprocessing cannot talk to its own fork server.
            options = dict(persistent_workers=True, multiprocessing_context="fork")
            loader = DataLoader(range(9), num_workers=1, **options)
            print(sum(len(list(loader)) for _ in range(50)))
    """)
    assert (done.stdout, done.stderr) == ("450\n", "")


def test_stale_batches_give_their_memory_back():
    large = [np.zeros(1 << 16)] * 9
    loader = DataLoader(large, num_workers=1, persistent_workers=True)
    for _ in range(30):
        iterator = iter(loader)
        next(iterator)
        pool = iterator._lease.part
        if len(pool.inboxes[0]) < 2:  # so that one is stale only when it arrives
            multiprocessing.connection.wait([pool.children[0].wire.socket])
    assert len(pool.transports[0]._slots) < 15


@pytest.mark.parametrize(("cut", "status"), [("before", 1), ("after", -signal.SIGKILL)])
def test_liveness_socket_ends_a_worker_whenever_it_is_closed(cut, status, program):
    done = program(f"""
        import signal, socket
        from loaderguard.loader.process_main import _end_with_parent
        signal.signal(signal.SIGIO, signal.SIG_IGN)
        parents, ours = socket.socketpair()
        if {cut!r} == "before":
            parents.close()
        _end_with_parent(ours)
        parents.close()
    """)
    assert done.returncode == status


def test_an_interrupted_start_leaves_no_worker(background):
    def interrupted():
        yield 0
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as kept:  # its traceback refers to the half-made epoch
        iter(DataLoader(range(9), sampler=interrupted(), **background))
    assert kept.tb
    assert not running()


def test_close_stops_a_pool_that_something_else_still_refers_to(background):
    loader = DataLoader(range(100), **background)
    iterator = iter(loader)
    lease = iterator._lease  # as a traceback or a debugger would
    loader.close()
    assert lease.part.halted
    assert not running()
