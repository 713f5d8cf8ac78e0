"""Runs one of our packages under pytest, out of reach of the user's own pytest set-up."""

import contextlib
import importlib.resources
import io
import os
import sys
from collections.abc import Iterator, Sequence

import pytest

from ..pytest_run import TargetRun
from ..report import UsageError

_VARIABLES = ("PYTEST_ADDOPTS", "PYTEST_PLUGINS", "PYTEST_TIMEOUT")


class _Interruption:
    happened = False

    def pytest_keyboard_interrupt(self) -> None:
        self.happened = True


def run_pytest(
    package: str, selection: Sequence[str], run: TargetRun, listener: object, jobs: int
) -> None:
    folder = str(importlib.resources.files(package))
    target = run.guard.target
    arguments = [
        folder,
        *selection,
        *("-c", os.devnull, "--rootdir", folder, "--noconftest", "--import-mode=importlib"),
        *("--disable-plugin-autoload", "-p", "loaderguard", "-p", "xdist", "-p", "timeout"),
        *("-p", "no:cacheprovider", "-p", "no:tmpdir", "--assert=plain", "--capture=no", "-q"),
        f"--loader={target.name}",
        f"--loader-python={target.python}",
        *([f"--loader-like={target.like}"] if target.like else []),
        *(["--loader-fresh"] if run.guard.fresh else []),
        *([f"--numprocesses={jobs}", "--dist=worksteal"] if jobs > 1 else []),
    ]
    interruption, said = _Interruption(), io.StringIO()
    with _own_settings(), contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
        code = pytest.main(arguments, plugins=[run, listener, interruption])
    if interruption.happened:
        raise KeyboardInterrupt
    if code in (pytest.ExitCode.USAGE_ERROR, pytest.ExitCode.INTERRUPTED):
        raise UsageError(said.getvalue().strip().removeprefix("ERROR: "))
    if not run.results and code not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
        sys.stderr.write(said.getvalue())


@contextlib.contextmanager
def _own_settings() -> Iterator[None]:
    saved = {name: os.environ.pop(name) for name in _VARIABLES if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(saved)
