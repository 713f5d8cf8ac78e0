import gc
import multiprocessing
import os
import threading

import pytest

from loaderguard.loader import DataLoader, get_execution_mode, set_execution_mode


def running():
    threads = [thread for thread in threading.enumerate() if thread.name.startswith("loader-")]
    return len(threads) + len(multiprocessing.active_children())


@pytest.fixture(autouse=True)
def _without_the_cycle_collector():
    gc.collect()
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


def test_close_wakes_a_consumer_in_another_thread():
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
