"""The verdict on a watched job, from literal histories."""

import pytest

from loaderguard.core.stacks import Frame, Owner, Stack
from loaderguard.judge.history import frame_key
from loaderguard.judge.job.history import (
    Exited,
    JobHistory,
    Killing,
    LeftSharedMemory,
    MovedAgain,
    OnlySlept,
    PrintedAtExit,
    ToldToEnd,
)
from loaderguard.judge.job.verdict import judge_job, may_be_killed
from loaderguard.judge.observations import Deadlocked, Outlived, PassedDeadline
from loaderguard.observe.snapshot import Thread
from loaderguard.run.job.sleepers import may_take_steps

OWN = Frame("/job/train.py", 3, "train")
STACKS = [Stack.of("main process", "main thread", [OWN], pid=1, ident=1, is_main=True)]
DEADLOCK = Deadlocked(stacks=STACKS)
STALL = PassedDeadline(seconds=60, stacks=STACKS)
SLEEPS = OnlySlept(seconds=180, stacks=STACKS)
ORPHAN = Outlived(1, stacks=STACKS)
LEAK = LeftSharedMemory(["/dev/shm/batch"])
TRACEBACK = (
    'Traceback (most recent call last):\n  File "/job/train.py", line 3, in train\nOSError: x\n'
)


def printed(text):
    return PrintedAtExit(text, {frame_key(OWN.file, OWN.line, OWN.function): OWN})


def history(*events, apart=1):
    return JobHistory([event.at(time=n * apart) for n, event in enumerate(events)], "/job")


def rules(*events, **options):
    return [found.rule for found in judge_job(history(*events, **options))]


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([STALL], ["deadline"]),
        ([STALL, DEADLOCK], ["deadlock"]),
        ([STALL, MovedAgain()], []),
        ([STALL, MovedAgain(), SLEEPS], ["deadline"]),
        ([STALL, Exited(0)], []),
        ([STALL, Exited(3)], []),
        ([STALL, Exited(-9)], ["deadline"]),
        ([DEADLOCK, Exited(1)], ["deadlock"]),
        ([DEADLOCK, Exited(0)], []),
        ([STALL, ToldToEnd(), MovedAgain(), Exited(1)], ["deadline"]),
        ([STALL, ToldToEnd(), MovedAgain(), Exited(0)], []),
        ([STALL, Killing(), Exited(0)], ["deadline"]),
        ([ToldToEnd(), Exited(-15)], []),
    ],
)
def test_hang_stands_until_the_job_gets_over_it(events, expected):
    assert rules(*events) == expected


def test_job_that_goes_on_long_after_a_signal_is_cleared():
    assert rules(STALL, ToldToEnd(), MovedAgain(), apart=31) == []


@pytest.mark.parametrize(
    ("events", "expected"),
    [([DEADLOCK], True), ([STALL], True), ([SLEEPS], False), ([STALL, MovedAgain()], False)],
)
def test_only_a_job_that_does_not_even_wake_may_be_killed(events, expected):
    assert may_be_killed(history(*events)) == expected


def test_only_a_job_that_ends_well_is_blamed_for_what_it_leaves():
    mess = [ORPHAN, printed("Exception ignored in: <function fill>\n" + TRACEBACK), LEAK]
    assert rules(Exited(0), *mess) == ["orphan", "traceback", "shared-memory"]
    assert rules(Exited(7), *mess) == rules(ToldToEnd(), Exited(0), *mess) == []
    assert rules(Exited(0), printed(TRACEBACK)) == []
    assert rules(Exited(0), printed("Exception in thread pool, retrying:\n" + TRACEBACK)) == []


def test_status_is_the_commands_own_only_if_we_did_not_end_it():
    assert history(Exited(0), ORPHAN, Killing()).status == 0
    assert history(STALL, Killing(), Exited(-15)).status is None


def library(file):
    return Frame(file, 1, "anything", owner=Owner.PYTHON)


@pytest.mark.parametrize(
    ("called", "call", "expected"),
    [
        ([], "nanosleep", True),
        (["/lib/threading.py"], "futex", True),
        (["/lib/selectors.py", "/lib/asyncio/base_events.py"], "epoll_wait", True),
        (["/lib/ssl.py", "/env/site-packages/urllib3/response.py"], "poll", True),
        (["/lib/threading.py", "/lib/queue.py"], "futex", False),
        (["/lib/selectors.py", "/lib/multiprocessing/connection.py"], "poll", False),
        (["/env/site-packages/torch/distributed/distributed_c10d.py"], "nanosleep", False),
    ],
)
def test_thread_that_wakes_may_be_taking_steps_unless_it_polls_a_queue(called, call, expected):
    stack = Stack("main process, main thread", [*map(library, called), OWN], 1, 1)
    assert may_take_steps(stack, Thread(1, "S", 0, 0, 1, None, call=call), False) == expected
