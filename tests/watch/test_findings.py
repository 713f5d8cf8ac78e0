"""What `watch` finds, and that it finds nothing in a sound job."""

import concurrent.futures
import ctypes
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from loaderguard.files.report import Report
from loaderguard.regression import catalogue

PR_CAPBSET_DROP, CAP_SYS_PTRACE = 24, 19
LINKS = {each.name: each.link for each in catalogue()}


def running(command):
    """The processes, of any program, whose command line has all of these words."""
    lines = subprocess.check_output(["ps", "-eo", "args", "-ww"], text=True).splitlines()
    return [each for each in lines if " ".join(map(str, command)) in each]


@pytest.fixture
def watch(cli):
    def run(command, hang_after=1, *flags, **variables):
        arguments = ["--hang-after", hang_after, "--json", "report.json", *flags]
        return cli("watch", *arguments, "--", *command, **variables)

    return run


@pytest.mark.sampled(one_in=2)
@pytest.mark.usefixtures("stacks")
@pytest.mark.parametrize(
    ("name", "hang_after", "line", "resembles"),
    [
        ("waits_for_a_child_that_waits", 200, "never.wait()", None),
        ("exit_joins_a_producer", 200, "batches.put(number)", "partial_read"),
        ("forks_with_a_lock_held", 200, "with self.lock:", "pool_dead_in_child"),
        ("worker_has_died", 1, "batches.get(timeout=0.3)", "dead_worker"),
    ],
)
@pytest.mark.slow
def test_hang_is_named_and_the_job_is_ended(
    name, hang_after, line, resembles, watch, job, tmp_path
):
    command = job(name, str(uuid.uuid4()))
    done = watch(command, hang_after, "--kill")
    (bug,) = done.report["bugs"]
    assert (done.status, bug["kind"], bug["report"]) == (1, "hang", LINKS.get(resembles)), done.err
    assert bug["finding"]["rule"] == ("deadline" if hang_after == 1 else "deadlock")
    assert bug["place"].startswith("watched.py:")
    assert line in done.err.partition("where")[2].splitlines()[1]
    assert running(command) == []
    assert Report.load(tmp_path / "report.json").bugs[0].title == bug["title"]


SOUND = [
    "computes_in_silence",
    "sleeps_between_steps",
    "sleeps_under_another_name",
    "waits_on_an_event_between_steps",
    "sleeps_in_an_event_loop",
    "waits_for_a_slow_thread",
    "polls_a_slow_prefetcher",
    "has_a_helper_that_waits_for_ever",
    "has_a_child_that_finishes_later",
    "waits_for_a_child_in_its_own_session",
    "works_on_beside_a_locked_reader",
    "waits_for_its_childs_interrupt",
    "detaches_a_launcher",
    "logs_an_error",
    "loses_a_thread_and_goes_on",
]


@pytest.mark.usefixtures("stacks")
@pytest.mark.slow
def test_sound_jobs_get_no_word_from_us_even_with_kill(watching, job, tmp_path):
    def run(name):
        (folder := tmp_path / name).mkdir()
        watcher = watching(job(name), "--hang-after", 2, "--kill", cwd=folder)
        said = watcher.communicate()[1]
        return watcher.returncode, watcher.report()["bugs"], "loaderguard:" in said

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        found = dict(zip(SOUND, pool.map(run, SOUND), strict=True))
    assert found == dict.fromkeys(SOUND, (0, [], False))


def test_deadlock_behind_a_shells_loop_is_suspected(watching, job):
    script = '"$@" & while kill -0 $!; do sleep 0.3; done'
    watcher = watching(["sh", "-c", script, "-", *job("waits_for_ever")], "--hang-after", 1)
    assert "in waits_for_ever" in watcher.said_until("left running")


def test_traceback_at_exit(watch, job):
    done = watch(job("raises_at_exit"))
    (bug,) = done.report["bugs"]
    assert (done.status, bug["kind"], bug["place"]) == (1, "exit-noise", "watched.py:<lambda>")


def test_only_the_jobs_own_shared_memory_counts_and_none_is_removed(watching, job):
    own, other = (Path(f"/dev/shm/test{uuid.uuid4().hex}") for _ in range(2))
    try:
        watcher = watching(job("leaves_shared_memory", own.name))
        watcher.stdout.readline()
        other.touch()
        assert watcher.wait() == 1
        (bug,) = watcher.report()["bugs"]
        assert (bug["kind"], bug["finding"]["received"], own.exists()) == ("leak", str(own), True)
    finally:
        own.unlink(missing_ok=True)
        other.unlink(missing_ok=True)


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ([sys.executable, "-c", "import atexit; atexit.register(lambda: 1 / 0); exit(7)"], 7),
        (["sh", "-c", "kill -9 $$"], 137),
        (["false"], 1),
    ],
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
        (["--kill", "--grace", -1, "--", "true"], "more than 0"),
        (["--kill", "--keep-running", "--", "true"], "not allowed with"),
        (["--kill", "--pid", 1], "--pid only looks"),
    ],
)
def test_bad_input(arguments, said, cli):
    done = cli("watch", *arguments)
    assert (done.status, said in done.err, "Traceback" in done.err) == (2, True, False), done.err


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
@pytest.mark.slow
def test_look_at_a_running_job_leaves_it_alone(script, status, start, cli):
    process = start([sys.executable, "-c", script])
    process.stdout.readline()
    done = cli("watch", "--pid", process.pid)
    assert (done.status, process.poll()) == (status, None), done.err


def test_hang_is_still_reported_where_stacks_are_forbidden(watching):
    # A process that has made itself undumpable can be read only with CAP_SYS_PTRACE.
    def give_up_that_capability():
        ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, CAP_SYS_PTRACE, 0, 0, 0)

    script = "import ctypes, threading; ctypes.CDLL(None).prctl(4, 0); threading.Event().wait()"
    flags = ["--hang-after", 1, "--kill"]
    watcher = watching([sys.executable, "-c", script], *flags, preexec_fn=give_up_that_capability)
    assert "forbids py-spy" in watcher.communicate()[1]
    assert watcher.returncode == 1


def test_python_that_py_spy_cannot_read_is_named_at_the_first_read(watching, tmp_path):
    # py-spy takes this program for a Python, and then finds no interpreter in it.
    shutil.copy(shutil.which("sleep"), tmp_path / "python9.9")
    watcher = watching([tmp_path / "python9.9", 100], "--hang-after", 0.5)
    assert "there are no stacks" in watcher.stderr.readline()
