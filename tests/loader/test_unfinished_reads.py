"""A break lets the dataset's code finish, for a bounded time."""

import multiprocessing
import os
import signal
import threading

import pytest

from loaderguard.loader import DataLoader, lifecycle
from loaderguard.loader.processes import ProcessPool

FORK = {"num_workers": 1, "multiprocessing_context": "fork"}


def test_a_streams_finally_runs_after_a_break(any_mode, tmp_path):
    class Stream:
        def __iter__(self):
            mark = tmp_path / f"{os.getpid()}-{threading.get_ident()}"
            mark.write_text("open")
            try:
                yield from range(100)
            finally:
                mark.write_text("closed")

    is_forked = any_mode == {"num_workers": 2}
    for _ in DataLoader(
        Stream(), **any_mode, multiprocessing_context="fork" if is_forked else None
    ):
        break
    assert {mark.read_text() for mark in tmp_path.iterdir()} == {"closed"}


@pytest.fixture
def gates(monkeypatch):
    """One gate tells that the read has begun, and the other lets it go on."""
    monkeypatch.setattr(ProcessPool, "grace", 0)
    return multiprocessing.Semaphore(0), multiprocessing.Semaphore(0)


def open_when_awaited(monkeypatch, gate):
    wait = ProcessPool.wait_for_reads

    def open_and_wait(pool):
        if pool.halted:
            gate.release()
        wait(pool)

    monkeypatch.setattr(ProcessPool, "wait_for_reads", open_and_wait)


@pytest.mark.parametrize("then", ["close", "another epoch"])
def test_a_slow_read_finishes_in_the_background(gates, monkeypatch, tmp_path, then):
    entered, gate = gates

    def read(batch):
        entered.release()
        gate.acquire()
        (tmp_path / "cache").write_text("whole")

    open_when_awaited(monkeypatch, gate)
    loader = DataLoader([0], collate_fn=read, **FORK)
    iterator = iter(loader)
    entered.acquire()
    del iterator
    assert not (tmp_path / "cache").exists()
    loader.close() if then == "close" else iter(DataLoader([]))
    assert (tmp_path / "cache").read_text() == "whole"
    assert not multiprocessing.active_children()


def test_a_break_waits_for_a_read_that_is_writing_a_file(gates, monkeypatch, tmp_path):
    entered, gate = gates

    def read(batch):
        with (tmp_path / "cache").open("w") as file:
            entered.release()
            gate.acquire()
            file.write("whole")

    open_when_awaited(monkeypatch, gate)
    iterator = iter(DataLoader([0], collate_fn=read, **FORK))
    entered.acquire()
    del iterator
    assert (tmp_path / "cache").read_text() == "whole"


def test_a_read_that_never_ends_is_killed_with_nobody_waiting(gates, monkeypatch):
    entered, never = gates
    monkeypatch.setattr(ProcessPool, "patience", 0.01)
    iterator = iter(
        DataLoader([0], collate_fn=lambda _: (entered.release(), never.acquire()), **FORK)
    )
    pool, (worker,) = iterator._lease.part, multiprocessing.active_children()
    entered.acquire()
    del iterator
    pool._finisher.join()
    assert worker.exitcode == -signal.SIGKILL
    assert pool not in lifecycle._running


def test_the_exit_waits_for_a_read_that_a_break_left(program, tmp_path):
    done = program("""
        import multiprocessing, pathlib
        from loaderguard.loader.processes import ProcessPool
        ProcessPool.grace = 0
        entered, gate = multiprocessing.Semaphore(0), multiprocessing.Semaphore(0)
        wait = ProcessPool.wait_for_reads
        ProcessPool.wait_for_reads = lambda pool: (gate.release(), wait(pool))
        def read(batch):
            entered.release()
            gate.acquire()
            pathlib.Path("cache").write_text("whole")
        loader = DataLoader([0], collate_fn=read, num_workers=1, multiprocessing_context="fork")
        iterator = iter(loader)
        entered.acquire()
        del iterator
    """)
    assert (done.stderr, (tmp_path / "cache").read_text()) == ("", "whole")
