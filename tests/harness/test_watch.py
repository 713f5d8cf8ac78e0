import ctypes
import json
import os
import pty
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from loaderguard.files.report import Report
from loaderguard.observe import py_spy
from loaderguard.regression import catalogue
from loaderguard.run.job_report import signs

WATCHED = Path(__file__).parents[1] / "jobs/watched.py"
WATCH = [sys.executable, "-m", "loaderguard", "watch", "--json", "report.json"]
PR_CAPBSET_DROP, CAP_SYS_PTRACE = 24, 19
LINKS = {each.name: each.link for each in catalogue()}


def job(name, *more):
    return [sys.executable, str(WATCHED), name, *more]


def running(command):
    """The processes, of any program, whose command line has all of these words."""
    lines = subprocess.check_output(["ps", "-eo", "args", "-ww"], text=True).splitlines()
    return [each for each in lines if " ".join(command) in each]


@pytest.fixture
def watch(cli):
    def run(command, hang_after=1, *flags, **variables):
        arguments = ["--hang-after", hang_after, "--json", "report.json", *flags]
        return cli("watch", *arguments, "--", *command, **variables)

    return run


@pytest.fixture
def start(tmp_path):
    started = []

    def run(command, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(command, cwd=tmp_path, **{**pipes, **options}))
        return started[-1]

    yield run
    for each in started:
        with each:
            each.kill()


@pytest.fixture
def stacks(needed, start):
    """The system may forbid py-spy to read another process."""
    child = start(job("echoes"))
    try:
        py_spy.threads_of(child.pid)
    except py_spy.NoStacksError:
        needed("ptrace", False)


@pytest.mark.sampled(one_in=2)
@pytest.mark.usefixtures("stacks")
@pytest.mark.parametrize(
    ("name", "hang_after", "line", "resembles"),
    [
        ("waits_for_a_child_that_waits", 200, "never.wait()", None),
        ("exit_joins_a_producer", 200, "batches.put(number)", "partial_read"),
        ("forks_with_a_lock_held", 200, "with self.lock:", "pool_dead_in_child"),
        ("worker_has_died", 1, "batches.get(timeout=0.3)", "dead_worker"),
        ("spins_for_a_batch", 1, "", None),
        ("sleeps_for_a_marker", 1, "", None),
    ],
)
def test_hang_is_named_and_the_job_is_ended(name, hang_after, line, resembles, watch, tmp_path):
    command = job(name, str(uuid.uuid4()))
    done = watch(command, hang_after)
    (bug,) = done.report["bugs"]
    assert (done.status, bug["kind"], bug["report"]) == (1, "hang", LINKS.get(resembles)), done.err
    assert bug["finding"]["rule"] == ("deadline" if hang_after == 1 else "deadlock")
    assert bug["place"].startswith("watched.py:")
    assert line in done.err.partition("where")[2].splitlines()[1]
    assert running(command) == []
    assert Report.load(tmp_path / "report.json").bugs[0].title == bug["title"]


@pytest.mark.sampled(one_in=2)
@pytest.mark.usefixtures("stacks")
@pytest.mark.parametrize(
    "name",
    [
        "computes_in_silence",
        "sleeps_between_steps",
        "waits_for_a_slow_thread",
        "polls_a_slow_prefetcher",
        "has_a_helper_that_waits_for_ever",
        "has_a_child_that_finishes_later",
        "logs_an_error",
        "loses_a_thread_and_goes_on",
    ],
)
def test_sound_job_gets_no_word_from_us(name, watch):
    done = watch(job(name))
    assert (done.status, done.report["bugs"], done.out) == (0, [], ""), done.err
    assert "loaderguard" not in done.err.replace(str(WATCHED), "")


def test_traceback_at_exit(watch):
    done = watch(job("raises_at_exit"))
    (bug,) = done.report["bugs"]
    assert (done.status, bug["kind"], bug["place"]) == (1, "exit-noise", "watched.py:<lambda>")


def test_process_left_behind_is_ended(watch):
    command = job("leaves_a_process", str(uuid.uuid4()))
    done = watch(command)
    (bug,) = done.report["bugs"]
    assert (done.status, bug["kind"], bug["report"]) == (1, "orphan", LINKS["parent_killed"])
    assert running(command) == []


def test_only_the_jobs_own_shared_memory_counts_and_none_is_removed(start, tmp_path):
    own, other = (Path(f"/dev/shm/test{uuid.uuid4().hex}") for _ in range(2))
    try:
        watcher = start([*WATCH, "--", *job("leaves_shared_memory", own.name)])
        watcher.stdout.readline()
        other.touch()
        assert watcher.wait() == 1
        (bug,) = json.loads((tmp_path / "report.json").read_text())["bugs"]
        assert (bug["kind"], bug["finding"]["received"], own.exists()) == ("leak", str(own), True)
    finally:
        own.unlink(missing_ok=True)
        other.unlink(missing_ok=True)


@pytest.mark.parametrize(
    ("command", "status"),
    [(job("fails_and_leaves_a_mess"), 7), (["sh", "-c", "kill -9 $$"], 137), (["false"], 1)],
)
def test_job_that_fails_keeps_its_status_and_is_not_blamed(command, status, watch):
    done = watch(command)
    assert (done.status, done.report["bugs"]) == (status, [])


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--", "no-such-program"], "cannot run no-such-program"),
        (["--", "/"], "cannot run /"),
        ([], "give either a command"),
        (["--pid", 1, "--", "true"], "give either a command"),
        (["--pid", 1 << 30], "there is no process"),
        (["--hang-after", 0, "--", "true"], "more than 0"),
    ],
)
def test_bad_input(arguments, said, cli):
    done = cli("watch", *arguments)
    assert (done.status, said in done.err, "Traceback" in done.err) == (2, True, False), done.err


def test_wait_for_input_is_no_hang_and_a_terminal_stays_one(start):
    ours, theirs = pty.openpty()
    watcher = start([*WATCH, "--hang-after", "0.5", "--", *job("echoes")], stderr=theirs)
    os.close(theirs)
    with pytest.raises(subprocess.TimeoutExpired):
        watcher.wait(3)
    assert watcher.communicate("hello\n")[0] == "hello\n"
    assert (watcher.returncode, os.read(ours, 100)) == (0, b"to stderr True\r\n")
    os.close(ours)


def test_output_to_one_place_stays_in_order(start):
    script = "for n in $(seq 50); do echo $n; echo $n >&2; done"
    watcher = start([*WATCH, "--", "sh", "-c", script], stderr=subprocess.STDOUT)
    assert watcher.communicate()[0].split() == [str(n // 2) for n in range(2, 102)]


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_signal_reaches_the_job_once(send, start):
    watcher = start([*WATCH, "--", *job("counts_signals")], start_new_session=True)
    watcher.stdout.readline()
    send(watcher.pid, signal.SIGINT)
    watcher.stdout.readline()
    watcher.terminate()
    assert watcher.wait() == 41


def test_job_does_not_outlive_a_killed_watcher(start):
    watcher = start([*WATCH, "--", *job("counts_signals")])
    watcher.stdout.readline()
    watcher.kill()
    assert watcher.stdout.read() == ""  # The job held the pipe's last open end.


@pytest.mark.usefixtures("stacks")
def test_job_that_is_left_running_and_goes_on_is_cleared(start, tmp_path):
    flags = ["--hang-after", "0.5", "--keep-running", "--"]
    watcher = start([*WATCH, *flags, *job("sleeps_for_a_marker")], stderr=subprocess.PIPE)
    assert any("left running" in line for line in watcher.stderr)
    (tmp_path / "marker").touch()
    assert watcher.wait() == 0
    assert json.loads((tmp_path / "report.json").read_text())["bugs"] == []


@pytest.mark.usefixtures("stacks")
@pytest.mark.parametrize(
    ("script", "status"),
    [
        ("import threading; print(flush=True); threading.Event().wait()", 1),
        ("import time; print(flush=True); time.sleep(1000)", 3),
        ("print(flush=True)\nwhile True: open('log', 'w').write('step')", 0),
    ],
    ids=["stuck", "asleep", "at-work"],
)
def test_look_at_a_running_job_leaves_it_alone(script, status, start, cli):
    process = start([sys.executable, "-c", script])
    process.stdout.readline()
    done = cli("watch", "--pid", process.pid)
    assert (done.status, process.poll()) == (status, None), done.err


def test_hang_is_still_reported_where_stacks_are_forbidden(start):
    # A process that has made itself undumpable can be read only with CAP_SYS_PTRACE.
    def give_up_that_capability():
        ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, CAP_SYS_PTRACE, 0, 0, 0)

    script = "import ctypes, threading; ctypes.CDLL(None).prctl(4, 0); threading.Event().wait()"
    flags = ["--hang-after", "1", "--", sys.executable, "-c", script]
    watcher = start([*WATCH, *flags], stderr=subprocess.PIPE, preexec_fn=give_up_that_capability)
    assert "forbids py-spy" in watcher.communicate()[1]
    assert watcher.returncode == 1


def test_each_sign_names_a_regression():
    assert {each["regression"] for each in signs()} <= LINKS.keys()
