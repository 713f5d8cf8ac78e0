"""A job under `watch` behaves as it does alone. Each test runs it both ways, and compares."""

import json
import os
import pty
import select
import shlex
import signal
import subprocess
import sys

import pytest

from loaderguard import linux
from loaderguard.observe.linux.process import stat_of

WATCH = [sys.executable, "-m", "loaderguard", "watch", "--"]
FENCE = signal.SIGRTMAX
STOPS = [signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU]
# SIGCONT discards a pending stop, so it has a round of its own. Real-time signals queue.
ROUNDS = [
    sorted(signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP, signal.SIGCONT, FENCE}),
    [signal.SIGCONT],
    [signal.SIGRTMIN] * 3,
]


def to_the_process(process, number):
    os.kill(process.pid, number)


def to_its_group(process, number):
    os.killpg(getattr(process, "group", 0) or process.pid, number)


def to_each_process(process, number):
    """As SLURM and systemd do. Only our own descendants are signalled."""
    for pid in [*linux.descendants(process.pid), process.pid]:
        if os.getsid(pid) == os.getsid(process.pid):
            os.kill(pid, number)


@pytest.mark.parametrize(
    ("outside", "inside", "move", "leads"),
    [
        ([], [], [], True),
        ([], [], [], False),
        ([], [], ["setpgrp"], True),
        ([], [], ["setpgrp"], False),
        ([], [], ["setsid"], False),
        (["nohup"], [], [], True),
        ([], ["nohup"], ["setpgrp"], True),
        ([], ["sh", "-c", 'exec "$@"', "-"], [], True),
    ],
    ids=lambda value: "+".join(value[:1]) if isinstance(value, list) else f"leads={value}",
)
def test_each_signal_arrives_as_often_as_alone(outside, inside, move, leads, start, job):
    def signals_that_arrive(watch):
        group = 0 if leads else start(job("lists_signals", file="signalled"), process_group=0).pid
        command = [*outside, *watch, *inside, *job("lists_signals", *move, file="signalled")]
        process = start(command, process_group=group, stderr=subprocess.DEVNULL)
        process.group = group
        process.stdout.readline()
        arrived = {}
        routes = [to_the_process, to_its_group, *([] if move == ["setsid"] else [to_each_process])]
        for send in routes:
            for position, numbers in enumerate(ROUNDS):
                for number in numbers:
                    send(process, number)
                to_the_process(process, FENCE)
                arrived[send.__name__, position] = json.loads(process.stdout.readline())
        return arrived

    alone = signals_that_arrive([])
    assert alone["to_the_process", 0] == ROUNDS[0]
    assert signals_that_arrive(WATCH) == alone


@pytest.mark.parametrize("send", [to_the_process, to_its_group])
def test_sigterm_reaches_a_job_under_timeout(send, start, job):
    def ending(watch):
        process = start([*watch, "timeout", 100, *job("saves_on_sigterm", file="signalled")])
        process.stdout.readline()
        send(process, signal.SIGTERM)
        return process.stdout.read(), process.wait()

    assert ending(WATCH) == ending([]) == ("saved\n", 4)


@pytest.mark.parametrize("locale", [{}, {"LC_ALL": "C", "PYTHONUTF8": "0"}], ids=["none", "ascii"])
def test_job_inherits_what_it_would_alone(locale, start, job):
    def as_in_a_background_script():
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGCHLD):
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR2})

    def described(watch):
        command = [*watch, *job("describes_its_start", file="signalled")]
        return start(command, env=locale, preexec_fn=as_in_a_background_script).stdout.read()

    assert described(WATCH) == described([]) != ""


def test_ignored_hangup_does_not_excuse_the_exit(watching):
    script = "import atexit; atexit.register(lambda: 1 / 0); print(flush=True); input()"
    watcher = watching(["nohup", sys.executable, "-c", script])
    watcher.stdout.readline()
    to_its_group(watcher, signal.SIGHUP)
    watcher.communicate("\n")
    assert [bug["kind"] for bug in watcher.report()["bugs"]] == ["exit-noise"]


def test_job_in_its_own_session_outlasts_a_hangup(start, job):
    watcher = start([*WATCH, "setsid", *job("lists_signals", file="signalled")])
    watcher.stdout.readline()
    for number in (signal.SIGHUP, signal.SIGTERM, FENCE):
        to_its_group(watcher, number)
    assert json.loads(watcher.stdout.readline()) == [signal.SIGTERM]


@pytest.mark.parametrize(
    "script",
    [
        'trap "echo told" USR1; "$@" sh -c \'kill -USR1 $PPID; exec sleep 1\'',
        'echo "echo ran \\$1" > plain; chmod +x plain; "$@" ./plain well',
        'mkdir gone; cd gone; rmdir ../gone; "$@" echo ran',
        '"$@" "$0" -c "import os; os.fsync(1); print(os.lseek(2, 0, 1))" > log 2>&1; cat log',
    ],
    ids=["signals-its-parent", "no-shebang", "no-folder", "syncs-its-log"],
)
def test_script_prints_the_same(script, start):
    def printed(watch):
        process = start(["sh", "-c", script, sys.executable, *watch])
        return process.stdout.read(), process.wait()

    alone = printed([])
    assert (printed(WATCH), bool(alone[0])) == (alone, True)


def test_traceback_at_exit_is_found_in_a_log_file(watching, job, tmp_path):
    (tmp_path / "log").write_text("Exception ignored in: an earlier run\n")
    with open(tmp_path / "log", "a") as log:
        assert watching(["true"], stderr=log).wait() == 0
        assert watching(job("raises_at_exit"), stderr=log).wait() == 1


def test_sigkill_ends_the_job_too(start, job):
    watcher = start([*WATCH, *job("lists_signals", file="signalled")])
    watcher.stdout.readline()
    watcher.kill()
    assert watcher.stdout.read() == ""  # The job held the pipe's last open end.


class Shell:
    """An interactive shell on a terminal of our own."""

    def __init__(self, start):
        self.terminal, theirs = pty.openpty()
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
        environment = {**os.environ, "PS1": "status $?> ", "TERM": "dumb", "HISTFILE": os.devnull}
        command = ["bash", "--norc", "--noediting", "-i"]
        start(
            command,
            env=environment,
            preexec_fn=lambda: os.login_tty(0),
            start_new_session=False,
            **streams,
        )
        os.close(theirs)
        self.unread = ""
        self.expect("status 0> ")

    def type(self, keys, then):
        os.write(self.terminal, keys.encode())
        return self.expect(then)

    def expect(self, words):
        while words not in self.unread:
            assert select.select([self.terminal], [], [], 60)[0], f"no {words!r} in {self.unread!r}"
            self.unread += os.read(self.terminal, 4096).decode()
        before, _, self.unread = self.unread.partition(words)
        return before


@pytest.fixture
def shell(start):
    shell = Shell(start)
    yield shell
    os.close(shell.terminal)


LAUNCHERS = {"plain": "{}", "timeout": "timeout 100 {}", "setpgrp": "{} setpgrp"}


@pytest.fixture(params=LAUNCHERS)
def conversing(request, job):
    command = shlex.join(map(str, job("converses", file="signalled")))
    return LAUNCHERS[request.param].format(command)


@pytest.mark.parametrize("watch", ["", shlex.join(WATCH)], ids=["alone", "watched"])
@pytest.mark.parametrize("pipeline", ["", "| cat"], ids=["single", "piped"])
def test_terminal_gives_input_and_job_control(watch, conversing, pipeline, shell):
    shell.type(f"{watch} {conversing} {pipeline}\n", then="job is ready")
    pid = int(shell.expect("\n"))
    shell.type("one\n", then="job got one")
    assert "Stopped" in shell.type("\x1a", then="status 148> ")
    # The shell waits only for its own child. Until the job has stopped too, it can take our keys.
    while not stat_of(pid).is_stopped:
        os.sched_yield()
    shell.type("fg\n", then="signalled.py")
    shell.type("two\n", then="job got two")
    shell.type("\x03", then="status 130> ")


@pytest.mark.parametrize("watch", ["", shlex.join(WATCH)], ids=["alone", "watched"])
def test_ctrl_c_ends_the_shells_loop(watch, conversing, shell):
    shell.type(f"for n in 1 2; do {watch} {conversing}; done\n", then="job is ready")
    shell.type("one\n", then="job got one")
    assert "job is ready" not in shell.type("\x03", then="status 130> ")


@pytest.mark.parametrize("watch", ["", shlex.join(WATCH)], ids=["alone", "watched"])
def test_pager_can_read_the_terminal_beside_a_job_in_its_own_group(watch, shell):
    job = "timeout 100 sh -c 'echo first; exec sleep 100'"
    pager = "sh -c 'read line; echo $line page; read key < /dev/tty; echo pager got $key; cat'"
    shell.type(f"{watch} {job} | {pager}\n", then="first page")
    shell.type("q\n", then="pager got q")
    shell.type("\x03", then="status 130> ")


@pytest.mark.parametrize("watch", ["", shlex.join(WATCH)], ids=["alone", "watched"])
def test_pager_can_read_keys_from_standard_error(watch, shell):
    shell.type(f"{watch} sh -c 'echo a $0 page; read key <&2; echo pager got $key' new\n", "a new")
    shell.type("q\n", then="pager got q")
    shell.expect("status 0> ")


def test_wait_for_input_is_no_hang_and_a_terminal_stays_one(watching, job):
    ours, theirs = pty.openpty()
    watcher = watching(job("echoes"), "--hang-after", 0.5, "--kill", stderr=theirs)
    os.close(theirs)
    with pytest.raises(subprocess.TimeoutExpired):
        watcher.wait(3)
    assert watcher.communicate("hello\n")[0] == "hello\n"
    assert (watcher.returncode, os.read(ours, 100)) == (0, b"to stderr True\r\n")
    os.close(ours)


def test_output_to_one_place_stays_in_order(watching):
    script = "for n in $(seq 50); do echo $n; echo $n >&2; done"
    watcher = watching(["sh", "-c", script], stderr=subprocess.STDOUT)
    assert watcher.communicate()[0].split() == [str(n // 2) for n in range(2, 102)]


def test_job_goes_on_and_gets_its_signals_when_watch_fails(start, job):
    broken = (
        "import sys; from loaderguard.cli import main; from loaderguard.run.job import hangs; "
        "hangs.HangDetector.look = None; sys.exit(main(sys.argv[1:]))"
    )
    command = [sys.executable, "-c", broken, "watch", *job("saves_on_sigterm", file="signalled")]
    watcher = start(command, stderr=subprocess.PIPE)
    assert "the job goes on" in watcher.stderr.readline()
    watcher.stdout.readline()
    watcher.terminate()
    assert (watcher.stdout.read(), watcher.wait()) == ("saved\n", 4)


def test_status_is_the_jobs_when_nothing_can_be_said_or_saved(start, tmp_path):
    (tmp_path / "reports").mkdir()
    watch = [*WATCH[:-1], "--json", "reports/report.json", "--"]
    watcher = start(
        [*watch, "sh", "-c", "rmdir reports; touch reports; exit 6"], preexec_fn=lambda: os.close(2)
    )
    assert watcher.wait() == 6
