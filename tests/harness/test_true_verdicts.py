"""No pass that checked nothing, no excuse wider than its cause, and no false alarm."""

import os
import resource
import socket
import subprocess
import sys
import threading
from dataclasses import replace

import pytest

from loaderguard.findings import Rule, Verdict
from loaderguard.linux import STACK_SIGNAL
from loaderguard.observe.linux import procfs
from loaderguard.render.text import explain
from loaderguard.run.monitor import Monitor
from loaderguard.run.session import Session
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import Finish, Iter
from loaderguard.targets import resolve

EPOCH = "remainder_dropped/remainder-of-one[no-workers]"
NEW_ORDER = "set_epoch_misses_workers/each-epoch-has-a-new-order[no-workers]"


@pytest.mark.sampled(one_in=2)
@pytest.mark.parametrize(
    ("name", "scenario"),
    [
        ("FillsACache", "abandoned_producers/one-loader-many-breaks[no-workers]"),
        ("FillsACache", "partial_read/abandoned-epochs-leave-nothing[no-workers]"),
        ("CompilesInAThread", "zero_timeout_polling/idle-after-a-break[no-workers]"),
        (
            "CompilesInEachWorker",
            "zero_timeout_polling/consumer-waits-for-the-first-batch[2-workers]",
        ),
        ("LogsWhatItHandles", "partial_read/break-with-loader-kept[no-workers]"),
        ("pads_its_rows", EPOCH),
        ("pads_each_array", EPOCH),
        ("pads_its_rows", "buffer_reused/small-batches-kept[no-workers]"),
        ("FillsItsLastBatch", EPOCH),
        ("times_out_on_a_socket", EPOCH),
        ("waits_for_a_timer", EPOCH),
    ],
)
def test_honest_loader_passes(name, scenario, judge):
    result = judge(f"honest.py:{name}", scenario)
    assert result.verdict is Verdict.PASS, explain(result)


@pytest.mark.parametrize(
    ("target", "scenario", "rule"),
    [
        ("honest.py:fills_its_last_batch", EPOCH, Rule.REPEATED),
        ("overlooked.py:retries_for_ever", EPOCH, Rule.DEADLINE),
        ("overlooked.py:never_shuffles", NEW_ORDER, Rule.NOT_SHUFFLED),
        ("overlooked.py:AlsoFailsAtExit", "dead_worker/killed-then-a-break", Rule.TRACEBACK),
        ("overlooked.py:AlsoFailsAtExit", "unpicklable_sample/in-mid-epoch", Rule.TRACEBACK),
        (
            "overlooked.py:AlsoFailsAtExit",
            "worker_never_exits/collected-from-a-cycle[2-workers]",
            Rule.TRACEBACK,
        ),
    ],
)
def test_fault_is_not_excused(target, scenario, rule, judge):
    assert [each.rule for each in judge(target, scenario).findings] == [rule]


@pytest.mark.parametrize(
    ("name", "selection", "words"),
    [
        ("IgnoresItsWorkers", "worker_never_exits/", ""),
        ("IgnoresItsWorkers", "static_mode_exit/break-then-exit[no-workers]", "no read reached"),
        ("ConvertsItsTexts", "unpicklable_sample/in-mid-epoch", "never met pickle"),
        ("shuffles_by_a_fixed_seed", NEW_ORDER, "fixed seed"),
    ],
)
def test_run_that_provoked_nothing_is_unsupported(name, selection, words, judge, scenarios):
    results = [judge(f"overlooked.py:{name}", id) for id in scenarios if id.startswith(selection)]
    assert {each.verdict for each in results} == {Verdict.UNSUPPORTED}
    assert all(words in each.reason for each in results)


@pytest.fixture
def fifo(tmp_path):
    os.mkfifo(path := tmp_path / "fifo")
    descriptor = os.open(path, os.O_RDWR)
    yield path, lambda: os.write(descriptor, b"x")
    os.close(descriptor)


@pytest.fixture
def pipe():
    reading, writing = os.pipe()
    yield f"/proc/{os.getpid()}/fd/{reading}", lambda: os.write(writing, b"x")
    os.close(reading)
    os.close(writing)


@pytest.fixture
def late_server():
    name = f"\0loaderguard-test-{os.getpid()}"
    with socket.create_server(name, family=socket.AF_UNIX) as server:
        yield name, lambda: server.accept()[0].close()


@pytest.mark.parametrize(
    ("name", "other_program"),
    [("reads_a_pipe", "fifo"), ("reads_a_pipe", "pipe"), ("asks_a_server", "late_server")],
)
@pytest.mark.slow
def test_wait_for_another_program_is_no_deadlock_and_no_stall(
    name, other_program, request, monkeypatch, judge
):
    address, answer = request.getfixturevalue(other_program)
    monkeypatch.setenv("OTHER_PROGRAM", str(address).replace("\0", "@"))
    deadlock, answered = Monitor.deadlock, threading.Event()

    def answer_once_it_would_be_a_stall(self, idle, at_known_locks):
        if idle.asleep_seconds > 2.7 and not answered.is_set():
            answered.set()
            answer()
        return deadlock(self, idle, at_known_locks)

    monkeypatch.setattr(Monitor, "deadlock", answer_once_it_would_be_a_stall)
    result = judge(f"honest.py:{name}", EPOCH)
    assert (result.verdict, answered.is_set()) == (Verdict.PASS, True), explain(result)


def test_hang_among_many_threads_is_blamed_on_its_own_line(judge):
    (finding,) = judge("overlooked.py:hangs_among_many_threads", EPOCH).findings
    assert finding.stacks[0].place.source == "threading.Semaphore(0).acquire()"
    assert len(finding.stacks) == 121


def test_stacks_come_where_proc_does_not_list_caught_signals(loaders, scenarios, monkeypatch):
    read = procfs.read
    monkeypatch.setattr(procfs, "read", lambda path: read(path).replace("SigCgt", "Hidden"))
    with Session(resolve(f"{loaders}/faulty.py:IgnoresTerminate"), wall_clock=True) as session:
        (finding,) = session.judge(scenarios["partial_read/exit-with-pipes-full"], "test").findings
    assert [each.place.function for each in finding.stacks if each.place] == ["work", "work"]


CRASHES_WHEN_ASKED_FOR_STACKS = f"""\
import ctypes, threading

def load(dataset, batch_size):
    if batch_size == 5:
        libc = ctypes.CDLL(None)
        libc.signal({STACK_SIGNAL}, libc.abort)
        threading.Event().wait()
    for start in range(0, len(dataset), batch_size):
        yield [dataset[i] for i in range(start, min(start + batch_size, len(dataset)))]
"""


def test_crash_that_the_request_for_stacks_causes_is_not_the_loaders(tmp_path):
    (tmp_path / "mine.py").write_text(CRASHES_WHEN_ASKED_FOR_STACKS)
    with Session(resolve(f"{tmp_path}/mine.py:load")) as session:
        result = session.judge(Scenario("hangs", [Iter(), Finish()], Options(5)), "test")
    assert [(each.rule, each.output) for each in result.findings] == [(Rule.DEADLOCK, None)]


def test_batch_that_would_pass_the_memory_cap_is_not_run(judge):
    large = Scenario("large", [Iter(), Finish()], Options(40), Dataset(array_bytes=1 << 26))
    assert "memory cap" in judge("sound.py:generator", large).reason
    assert judge("sound.py:generator", replace(large, dataset=Dataset())).verdict is Verdict.PASS


def test_too_few_descriptors_are_inconclusive(tmp_path):
    (tmp_path / "mine.py").write_text(
        "def load(dataset):\n"
        "    yield [dataset[0]]\n"
        "    files = [open(__file__) for _ in range(200)]\n"
        "    yield [dataset[i] for i in range(1, len(dataset))]\n"
    )
    done = subprocess.run(
        [sys.executable, "-m", "loaderguard", "check", "mine.py:load", "--jobs=1", "-k", EPOCH],
        cwd=tmp_path,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 3
    assert "may open only 100 files" in done.stdout


def test_full_temporary_folder_is_inconclusive(needed, tmp_path):
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = f"mount -t tmpfs -o size=300k none {tmp_path}"
    needed("tmpfs", subprocess.run(["env", *private, mount], capture_output=True).returncode == 0)
    check = f"{sys.executable} -m loaderguard check --jobs=1 -k raise-with-an-order-unread"
    done = subprocess.run(
        [*private, f"{mount} && TMPDIR={tmp_path} {check}"], capture_output=True, text=True
    )
    assert done.returncode == 3, done.stdout + done.stderr
    assert "set TMPDIR" in done.stdout
