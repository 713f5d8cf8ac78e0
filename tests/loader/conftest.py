import subprocess
import sys
import textwrap

import pytest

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


@pytest.fixture(params=["fork", "forkserver", "spawn"])
def start_method(request, monkeypatch):
    monkeypatch.syspath_prepend(request.config.rootpath)  # a new interpreter must find the test
    return request.param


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
