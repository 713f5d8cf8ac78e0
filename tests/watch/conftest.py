import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from loaderguard.observe import py_spy

JOBS = Path(__file__).parents[1] / "jobs"


@pytest.fixture
def start(tmp_path):
    """start(command) gives a process that leads a session, whose group is killed afterwards."""
    started = []

    def run(command, **options):
        defaults = {
            "stdin": subprocess.PIPE,
            "stdout": subprocess.PIPE,
            "text": True,
            "cwd": tmp_path,
            "start_new_session": "process_group" not in options,
        }
        started.append(subprocess.Popen(list(map(str, command)), **{**defaults, **options}))
        return started[-1]

    yield run
    for process in started:
        with process:
            if process.returncode is None:  # Until it is reaped, its id cannot be another's.
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.kill()


@pytest.fixture
def watching(start, tmp_path):
    """watching(command, flags) starts `watch`, and gives its process with two more methods."""

    def run(command, *flags, cwd=tmp_path, **options):
        watch = [sys.executable, "-m", "loaderguard", "watch", "--json", "report.json", *flags]
        process = start([*watch, "--", *command], cwd=cwd, **{"stderr": subprocess.PIPE, **options})

        def said_until(words):
            said = ""
            while words not in said:
                line = process.stderr.readline()
                assert line, f"watch ended before it said {words!r}:\n{said}"
                said += line
            return said

        process.said_until = said_until
        process.report = lambda: json.loads((cwd / "report.json").read_text())
        return process

    return run


@pytest.fixture
def job():
    """job(name) gives the command that runs that function of a file in tests/jobs."""
    return lambda name, *more, file="watched": [sys.executable, JOBS / f"{file}.py", name, *more]


@pytest.fixture
def stacks(needed, start):
    """The system may forbid py-spy to read another process."""
    child = start([sys.executable, "-c", "print(flush=True); input()"])
    child.stdout.readline()
    try:
        py_spy.threads_of(child.pid)
    except py_spy.NoStacksError:
        needed("ptrace", False)
