"""`watch` ends nothing unless it is asked to, and then gives each process its grace."""

import concurrent.futures
import os
import runpy
import signal
import socket
import subprocess
import uuid
from pathlib import Path

import pytest

from loaderguard.observe.linux import outside
from loaderguard.observe.snapshot import Snapshot, Thread

WAITING = runpy.run_path(str(Path(__file__).parents[1] / "jobs/waiting.py"))
WHOLE = "line\n" * 20


def running(mark):
    lines = subprocess.check_output(["ps", "-eo", "args", "-ww"], text=True).splitlines()
    return [line for line in lines if mark in line]


@pytest.fixture
def open_the_gate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # A socket's path must be short.

    def connect():
        with socket.socket(socket.AF_UNIX) as gate:
            gate.connect("gate")

    return connect


@pytest.mark.slow
def test_healthy_jobs_outlast_a_suspicion_with_their_status_and_files(
    start, watching, job, tmp_path
):
    def outlast(name):
        (folder := tmp_path / name).mkdir()
        other = start(job(name, "answer", file="waiting"), cwd=folder)
        other.stdout.readline()
        # A false proof of deadlock would come before the suspicion.
        watcher = watching(job(name, file="waiting"), "--hang-after", 4, cwd=folder)
        said = watcher.said_until("left running")
        rules = [bug["finding"]["rule"] for bug in watcher.report()["bugs"]]
        other.communicate("\n")
        said += watcher.communicate()[1]
        is_whole = (folder / "checkpoint").read_bytes() == WAITING["CHECKPOINT"]
        is_cleared = "withdrawn" in said and "BUG" not in said and not watcher.report()["bugs"]
        return rules, watcher.returncode, is_whole, is_cleared

    names = list(WAITING["WAITS"])
    with concurrent.futures.ThreadPoolExecutor(len(names)) as pool:
        found = dict(zip(names, pool.map(outlast, names), strict=True))
    assert found == dict.fromkeys(names, (["deadline"], WAITING["STATUS"], True, True))


@pytest.mark.parametrize("call", ["read", "write"])
def test_wait_on_a_regular_file_proves_nothing(call, start, tmp_path):
    with open(tmp_path / "data", "w+") as file:
        ends = os.pipe()
        silent = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
        holder = start(["sleep", 100], pass_fds=[file.fileno(), *ends], **silent)

        def may_be_woken(descriptor):
            thread = Thread(holder.pid, "S", 0, 0, 1, call, call=call, descriptor=descriptor)
            return outside.may_be_woken(Snapshot(0, {holder.pid: thread}, {holder.pid: 0}, 0), 0)

        assert may_be_woken(file.fileno())
        assert not may_be_woken(ends[call == "write"])
    for end in ends:
        os.close(end)


def test_suspicion_is_withdrawn_when_the_job_moves_and_can_come_again(watching, job, open_the_gate):
    watcher = watching(job("waits_twice"), "--hang-after", 1)
    for _ in range(2):
        watcher.stdout.readline()
        assert "Suspected hang" in watcher.said_until("left running")
        assert len(watcher.report()["bugs"]) == 1
        open_the_gate()
        watcher.said_until("withdrawn")
        assert watcher.report()["bugs"] == []
        print(file=watcher.stdin, flush=True)
    assert watcher.wait() == 0


def test_proved_deadlock_is_left_running_and_its_report_outlasts_the_users_signal(watching, job):
    watcher = watching(
        job("waits_for_a_child_that_waits", mark := str(uuid.uuid4())), stdin=subprocess.DEVNULL
    )
    assert "BUG 1, hang: deadlock" in watcher.said_until("left running")
    assert (
        sum(line.startswith(str(job("")[0])) and "watch " not in line for line in running(mark))
        == 2
    )
    os.killpg(watcher.pid, signal.SIGTERM)
    assert "BUG" not in watcher.communicate()[1]
    assert (watcher.returncode, len(watcher.report()["bugs"])) == (1, 1)


@pytest.mark.usefixtures("stacks")
def test_job_that_only_sleeps_is_suspected_and_not_killed(watching, job, tmp_path):
    watcher = watching(job("sleeps_for_a_marker"), "--hang-after", 0.5, "--kill")
    assert "nothing but sleeps" in watcher.said_until("left running")
    (tmp_path / "marker").touch()
    assert (watcher.wait(), watcher.report()["bugs"]) == (0, [])


@pytest.mark.usefixtures("stacks")
@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("saves_when_told_to_end", "worker is alive: True\n"),
        ("ends_at_once_while_its_child_saves", ""),
    ],
)
@pytest.mark.slow
def test_kill_lets_a_checkpoint_finish(name, printed, watching, job, tmp_path):
    watcher = watching(job(name, mark := str(uuid.uuid4())), "--hang-after", 1, "--kill")
    assert (watcher.communicate()[0], watcher.returncode) == (printed, 1)
    assert ((tmp_path / "checkpoint").read_text(), running(mark)) == (WHOLE, [])


@pytest.mark.usefixtures("stacks")
@pytest.mark.parametrize(
    "script", ['"$@" | cat', '"$@" & trap "kill $!" TERM; wait'], ids=["piped", "forwarded"]
)
@pytest.mark.slow
def test_kill_lets_a_checkpoint_finish_behind_a_script(script, watching, job, tmp_path):
    command = ["sh", "-c", script, "-", *job("logs_and_saves_after_a_silence")]
    watcher = watching(command, "--hang-after", 1, "--kill")
    assert (watcher.communicate()[0], (tmp_path / "checkpoint").read_text()) == ("saving\n", WHOLE)


@pytest.mark.usefixtures("stacks")
@pytest.mark.slow
def test_kill_reaches_ranks_in_their_own_sessions_that_ignore_sigterm(watching, job):
    command = job("launches_ranks_that_hang", mark := str(uuid.uuid4()))
    watcher = watching(command, "--hang-after", 1, "--kill", "--grace", 0.5)
    assert "rank 1" in watcher.communicate()[1]
    assert (watcher.returncode, running(mark)) == (1, [])


@pytest.mark.usefixtures("stacks")
@pytest.mark.parametrize(
    ("name", "flags", "kinds"),
    [
        ("detaches_an_upload", [], []),
        ("detaches_an_upload", ["--kill"], []),
        ("detaches_an_upload_and_hangs", ["--kill"], ["hang"]),
        ("leaves_a_process", [], ["orphan"]),
    ],
)
@pytest.mark.slow
def test_helper_outlives_watch_and_can_still_print(
    name, flags, kinds, watching, job, open_the_gate
):
    watcher = watching(job(name), "--hang-after", 1, *flags)
    assert (watcher.stdout.readline(), watcher.wait()) == ("ready\n", len(kinds))
    assert [bug["kind"] for bug in watcher.report()["bugs"]] == kinds
    open_the_gate()
    assert watcher.stdout.read() == "uploaded\n"
    assert "the upload goes on" in watcher.stderr.read()


@pytest.mark.slow
def test_kill_ends_a_process_that_was_left_behind(watching, job):
    watcher = watching(job("leaves_a_process", mark := str(uuid.uuid4())), "--kill")
    assert (watcher.wait(), running(mark)) == (1, [])
