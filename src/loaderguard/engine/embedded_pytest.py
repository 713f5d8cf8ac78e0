"""Runs one of our packages under pytest, out of reach of the user's own pytest set-up."""

import contextlib
import io
import os
import signal
import sys
from collections.abc import Generator, Iterator, Sequence

import pytest

from .. import linux
from ..core.errors import UsageError
from ..core.fields import as_json
from ..plugin.target_run import OWN_PYTHON, TargetRun
from ..targets.overrides import Overrides
from .interruption import postponed

_VARIABLES = ("PYTEST_ADDOPTS", "PYTEST_PLUGINS", "PYTEST_TIMEOUT")


class _Interruption:
    """Makes Ctrl-C prompt and quiet under xdist, which would wait for each running test.

    The workers never see the signal. We kill them, and their reapers clean up as they hang up.
    """

    def __init__(self) -> None:
        self.happened = False
        self._workers: list[int] = []

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionstart(self) -> Generator[None, None, None]:
        with postponed():
            others = linux.children(os.getpid())
            try:
                return (yield)
            finally:
                self._workers = [pid for pid in linux.children(os.getpid()) if pid not in others]

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self.happened = excinfo.type is KeyboardInterrupt
        linux.become_subreaper()
        before = set(linux.children(os.getpid()))
        for pid in before.intersection(self._workers):
            os.kill(pid, signal.SIGKILL)
            with contextlib.suppress(ChildProcessError):
                os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        for adopted in set(linux.children(os.getpid())) - before:
            if os.getsid(adopted) != adopted:  # This child is no reaper, but a script being tried.
                os.kill(adopted, signal.SIGINT)
            os.waitpid(adopted, 0)


class _Errors:
    """Keeps what ended pytest early, since its own output is thrown away."""

    def __init__(self) -> None:
        self.usage: str | None = None
        self.internal: str | None = None

    @pytest.hookimpl(wrapper=True)
    def pytest_cmdline_main(self) -> Generator[None, object, object]:
        try:
            return (yield)
        except pytest.UsageError as error:
            self.usage = "\n".join(map(str, error.args))
            raise

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self.usage = str(excinfo.value).removeprefix("loaderguard: ")

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self.internal = self.internal or excinfo.exconly().strip().splitlines()[-1]


class _Count:
    items = 0

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.items = len(session.items)


def run_pytest(
    package: str,
    selection: Sequence[str],
    run: TargetRun,
    plugins: Sequence[object],
    jobs: int,
    nodes: Sequence[str] = (),
) -> None:
    target = run.session.target
    arguments = [
        *selection,
        f"--loader={target.name}",
        *([f"--loader-python={target.python}"] if target.python != sys.executable else []),
        *([f"--loader-like={target.like}"] if target.like else []),
        f"--loader-memory-cap={target.memory_cap}",
        *flags_for(target.overrides),
        *(["--loader-fresh"] if run.session.fresh else []),
        *(["--loader-wall-clock"] if run.session.wall_clock else []),
    ]
    sent = [*arguments, os.getcwd(), *sys.path]
    if nodes:
        arguments += [*(f"--tx={node}" for node in nodes), "--dist=load"]
    elif jobs > 1 and as_json(sent) == sent:  # xdist cannot send a path that is not UTF-8.
        arguments += [f"--tx={jobs}*popen//python={OWN_PYTHON}", "--dist=load", "--maxschedchunk=1"]
    _run(package, arguments, [run, *plugins], " on every --tx node" if nodes else "")


def flags_for(overrides: Overrides) -> list[str]:
    return [f"{flag}={value}" for flag, value in overrides.as_flags("--loader-")]


def count_selected(package: str, selection: Sequence[str]) -> int:
    """Counts the selected tests without loading the target."""
    count = _Count()
    _run(package, [*selection, "--collect-only"], [count])
    return count.items


def _run(package: str, more: Sequence[str], plugins: Sequence[object], where: str = "") -> None:
    arguments = [
        *("--pyargs", package),
        # A path is joined to its flag, or xdist would take it for something to copy to each host.
        *(f"--config-file={os.devnull}", "--noconftest", "--import-mode=importlib"),
        *("--disable-plugin-autoload", "-p", "loaderguard", "-p", "xdist", "-p", "timeout"),
        *("-p", "no:cacheprovider", "-p", "no:tmpdir", "--assert=plain", "--capture=no", "-q"),
        *more,
    ]
    interruption, errors, unread = _Interruption(), _Errors(), io.StringIO()
    with _own_settings(), contextlib.redirect_stdout(unread), contextlib.redirect_stderr(unread):
        code = pytest.main(arguments, plugins=[*plugins, interruption, errors])
    if interruption.happened:
        raise KeyboardInterrupt
    if errors.internal:
        raise UsageError(f"pytest could not run{where}: {errors.internal}")
    if code in (pytest.ExitCode.USAGE_ERROR, pytest.ExitCode.INTERRUPTED):
        raise UsageError(errors.usage or "pytest did not accept its arguments")


@contextlib.contextmanager
def _own_settings() -> Iterator[None]:
    saved = {name: os.environ.pop(name) for name in _VARIABLES if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(saved)
