"""Runs one of our packages under pytest, out of reach of the user's own pytest set-up."""

import contextlib
import io
import os
import signal
import sys
from collections.abc import Generator, Iterator, Sequence

import pytest

from ..pytest_run import TargetRun
from ..status import UsageError
from ..subject import sweep

_VARIABLES = ("PYTEST_ADDOPTS", "PYTEST_PLUGINS", "PYTEST_TIMEOUT")


class _Interruption:
    """Makes Ctrl-C prompt and quiet under xdist, which would wait for each running test.

    The workers never see the signal. We kill them, and their launchers clean up as they hang up.
    """

    def __init__(self) -> None:
        self.happened = False
        self._workers: list[int] = []

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionstart(self) -> Generator[None, None, None]:
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
        others = sweep.children(os.getpid())
        try:
            return (yield)
        finally:
            self._workers = [pid for pid in sweep.children(os.getpid()) if pid not in others]
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self.happened = excinfo.type is KeyboardInterrupt
        sweep.become_subreaper()
        before = set(sweep.children(os.getpid()))
        for pid in before.intersection(self._workers):
            os.kill(pid, signal.SIGKILL)
            with contextlib.suppress(ChildProcessError):
                os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        for adopted in set(sweep.children(os.getpid())) - before:
            if os.getsid(adopted) != adopted:  # not a launcher, but a script that was being tried
                os.kill(adopted, signal.SIGINT)
            os.waitpid(adopted, 0)


def run_pytest(
    package: str,
    selection: Sequence[str],
    run: TargetRun,
    plugins: Sequence[object],
    jobs: int,
    nodes: Sequence[str] = (),
) -> None:
    spread = []
    if nodes:
        spread = [*(f"--tx={node}" for node in nodes), "--dist=load"]
    elif jobs > 1:
        spread = [f"--numprocesses={jobs}", "--dist=load", "--maxschedchunk=1"]
    target = run.guard.target
    arguments = [
        *("--pyargs", package),
        *selection,
        # One word: xdist would take a path on its own for something to copy to each host.
        *(f"--config-file={os.devnull}", "--noconftest", "--import-mode=importlib"),
        *("--disable-plugin-autoload", "-p", "loaderguard", "-p", "xdist", "-p", "timeout"),
        *("-p", "no:cacheprovider", "-p", "no:tmpdir", "--assert=plain", "--capture=no", "-q"),
        f"--loader={target.name}",
        *([f"--loader-python={target.python}"] if target.python != sys.executable else []),
        *([f"--loader-like={target.like}"] if target.like else []),
        f"--loader-memory-cap={target.memory_cap}",
        *(["--loader-fresh"] if run.guard.fresh else []),
        *spread,
    ]
    interruption, said = _Interruption(), io.StringIO()
    with _own_settings(), contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
        code = pytest.main(arguments, plugins=[run, *plugins, interruption])
    if interruption.happened:
        raise KeyboardInterrupt
    if code in (pytest.ExitCode.USAGE_ERROR, pytest.ExitCode.INTERRUPTED):
        raise UsageError(said.getvalue().rpartition("ERROR: ")[2].strip())
    if "INTERNALERROR" in said.getvalue():
        cause = said.getvalue().rpartition("INTERNALERROR>")[2].strip().partition("\n")[0]
        raise UsageError(f"pytest could not run{' on every --tx node' * bool(nodes)}: {cause}")


@contextlib.contextmanager
def _own_settings() -> Iterator[None]:
    saved = {name: os.environ.pop(name) for name in _VARIABLES if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(saved)
