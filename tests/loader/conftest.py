import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from loaderguard.loader.processes import ProcessPool

BACKGROUND = {
    "prefetch-thread": {"prefetch_thread": True},
    "threads": {"num_workers": 2, "worker_type": "thread"},
    "processes": {"num_workers": 2},
}


@pytest.fixture(params=["inline", *BACKGROUND])
def any_mode(request):
    return BACKGROUND.get(request.param, {})


@pytest.fixture(params=BACKGROUND)
def background(request):
    return BACKGROUND[request.param]


@pytest.fixture(autouse=True)
def _importable_tests(request, monkeypatch):
    """A worker that is not forked must find the test. From Python 3.14 that is the default."""
    monkeypatch.syspath_prepend(request.config.rootpath)


@pytest.fixture(autouse=True)
def _exact_counts(exact_counts):
    pass


@pytest.fixture
def impatient(monkeypatch):
    """A worker that the test leaves stuck is killed at once."""
    monkeypatch.setattr(ProcessPool, "grace", 0)
    monkeypatch.setattr(ProcessPool, "patience", 0)


@pytest.fixture(params=["fork", "forkserver", "spawn"])
def start_method(request):
    return request.param


@pytest.fixture
def mapped_slots():
    """mapped_slots() counts the shared-memory slots that this process has mapped."""

    def count():
        lines = Path("/proc/self/maps").read_text().splitlines()
        return len({line.split()[4] for line in lines if "loader-batch" in line})

    return count


@pytest.fixture
def program(tmp_path):
    """Runs source as a user's script, for what needs a real exit."""

    def run(source, *arguments):
        script = tmp_path / "program.py"
        script.write_text("from loaderguard.loader import *\n" + textwrap.dedent(source))
        command = [sys.executable, script, *arguments]
        return subprocess.run(
            command, capture_output=True, text=True, cwd=tmp_path, start_new_session=True
        )

    return run
