import contextlib
import gc
import itertools
import json
import math
import os
import runpy
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from loaderguard.fuzzing.messages import Found
from loaderguard.fuzzing.search import Search
from loaderguard.loader import lifecycle
from loaderguard.loader.processes import ProcessPool
from loaderguard.property_tests.mixture import draw_from_all
from loaderguard.regression import scenarios_by_id
from loaderguard.run.session import Session
from loaderguard.targets import resolve
from loaderguard.targets.overrides import Overrides

LOADERS = Path(__file__).parent / "loaders"
KEPT_SESSIONS = 12


def environment():
    """This process's variables, but for the one that changes with each test."""
    return {**os.environ, "PYTEST_CURRENT_TEST": ""}


@pytest.hookimpl(tryfirst=True)  # The marks must be there before `-m` selects by them.
def pytest_collection_modifyitems(items):
    for _, cases in itertools.groupby(items, key=lambda each: each.nodeid.partition("[")[0]):
        for number, case in enumerate(cases):
            sampled = case.get_closest_marker("sampled")
            if sampled and number % sampled.kwargs["one_in"]:
                case.add_marker("thorough")


@pytest.fixture(scope="session", autouse=True)
def _ctrl_c_works():
    """A background job inherits SIGINT ignored, and would pass that on to what a test starts."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def exact_counts(monkeypatch):
    """For a test that counts this process's workers, threads, descriptors or mappings."""
    # A traceback can keep an earlier test's loader in a cycle, and that would go in mid-count.
    gc.collect()
    lifecycle.wait_for_reads()
    # A stop would leave a worker that waits half a second for a core to end in the background.
    monkeypatch.setattr(ProcessPool, "grace", 60)


@pytest.fixture(scope="session")
def loaders():
    return LOADERS


@pytest.fixture(scope="session")
def scenarios():
    return scenarios_by_id()


@pytest.fixture(scope="session")
def session_for():
    """session_for(target) gives a Session.

    The latest few targets keep their capabilities and their fork servers. The files of
    tests/loaders share one server, unless their own imports call for another.
    """
    owners = {}

    def owner_for(target):
        key = target, os.getcwd(), frozenset(environment().items())
        owners[key] = owners.pop(key, None) or Session(target, warm_server=shared_server(target))
        if len(owners) > KEPT_SESSIONS:
            owners.pop(next(iter(owners))).close()
        return owners[key]

    def shared_server(target):
        plain = resolve(f"{LOADERS}/sound.py:generator")
        is_beside_it = Path(target.location[0]).parent == LOADERS and target.python == plain.python
        return owner_for(plain).warm_server if is_beside_it and target != plain else None

    def make(target, like=None, python=None, memory_cap=None, **flags):
        name = str(LOADERS / target) if ".py:" in target else target
        owner = owner_for(resolve(name, like, python, memory_cap, Overrides.of(flags)))
        return owner.another(threading.Event())

    yield make
    for owner in owners.values():
        owner.close()


@pytest.fixture
def judge(scenarios, session_for):
    """judge(target, scenario or its id) gives the Result."""

    def run(target, scenario, **options):
        with session_for(target, **options) as session:
            return session.judge(
                scenarios[scenario] if isinstance(scenario, str) else scenario, "test"
            )

    return run


@pytest.fixture
def first_confirmed(session_for):
    """first_confirmed(target) searches up to the first failure, and gives it as confirmed."""

    def search(target, **flags):
        messages = []

        def failures():
            return [each.failure for each in messages if isinstance(each, Found)]

        with session_for(target, **flags) as session:
            scenarios = itertools.islice(draw_from_all(session.capabilities, 0), 600)
            until_found = itertools.takewhile(lambda _: not failures(), scenarios)
            Search(session, 0, math.inf, messages.append).run(until_found)
        assert failures(), f"the search found nothing in {target}"
        return max(failures(), key=lambda each: each.quality)

    return search


class PreloadedCli:
    """The test's end of `preloaded_cli.py`."""

    def __init__(self, folder):
        self._outputs = [folder / "out", folder / "err"]
        self._server = self._environment = None

    def run(self, arguments, folder):
        if environment() != self._environment:
            self._start()
        request = json.dumps([str(word) for word in (folder, *self._outputs, *arguments)])
        try:
            print(request, file=self._server.stdin, flush=True)
            status = int(self._server.stdout.readline())
        except BaseException:  # The next test must not be given this command's status.
            self.close()
            raise
        return status, *(file.read_text() for file in self._outputs)

    def _start(self):
        self.close()
        self._environment = environment()
        self._server = subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("preloaded_cli.py")],
            env=self._environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def close(self):
        server, self._server, self._environment = self._server, None, None
        if server is not None:
            with server:
                os.killpg(server.pid, signal.SIGKILL)


@pytest.fixture(scope="session")
def preloaded_cli(tmp_path_factory):
    with contextlib.closing(PreloadedCli(tmp_path_factory.mktemp("cli"))) as preloaded:
        yield preloaded


@pytest.fixture
def cli(tmp_path, preloaded_cli):
    """Runs the command in an empty folder. `.report` is what it wrote to report.json.

    It is forked from a process that has made the imports, unless it is given variables, starts a
    job after `--`, or is asked to have a `new_interpreter`.
    """

    def in_a_new_interpreter(arguments, variables):
        done = subprocess.run(
            [sys.executable, "-m", "loaderguard", *map(str, arguments)],
            cwd=tmp_path,
            env={**os.environ, **{name: str(value) for name, value in variables.items()}},
            capture_output=True,
            text=True,
        )
        return done.returncode, done.stdout, done.stderr

    def run(*arguments, new_interpreter=False, **variables):
        if new_interpreter or variables or "--" in arguments:
            status, out, err = in_a_new_interpreter(arguments, variables)
        else:
            status, out, err = preloaded_cli.run(arguments, tmp_path)
        file = tmp_path / "report.json"
        report = json.loads(file.read_text()) if file.exists() else None
        return SimpleNamespace(status=status, out=out, err=err, report=report)

    return run


@pytest.fixture
def reader(tmp_path):
    """Follows the manual's commands, in a folder that has the examples."""
    return runpy.run_path(str(Path(__file__).parent / "docs/reader.py"))["Reader"](tmp_path)


@pytest.fixture(scope="session")
def needed():
    """needed(name, present): a skip by default, a failure if LOADERGUARD_TESTS_NEED names it."""

    def require(name, present):
        if present:
            return
        if name in os.environ.get("LOADERGUARD_TESTS_NEED", "").split():
            pytest.fail(f"{name} is required in this environment")
        pytest.skip(f"{name} is not installed")

    return require


@pytest.fixture(scope="session")
def python37(needed):
    old = shutil.which(os.environ.get("LOADERGUARD_TESTS_PYTHON37", "python3.7"))
    needed("python3.7", old and subprocess.run([old, "-V"], capture_output=True).returncode == 0)
    return old


@pytest.fixture
def edited_copy(tmp_path):
    """edited_copy(package, file, (old, new), ...) gives a folder for PYTHONPATH: a fork."""

    def link_unless_python(source, destination):
        if source.endswith(".py"):
            shutil.copy2(source, destination)  # with its time, so that its bytecode still counts
        else:
            Path(destination).symlink_to(source)

    def make(package, file, *edits, python=sys.executable):
        find = f"import importlib.util; print(importlib.util.find_spec({package!r}).origin)"
        installed = Path(subprocess.check_output([python, "-c", find], text=True)).parent
        fork = tmp_path / "fork"
        ignored = None if file.startswith("include") else shutil.ignore_patterns("include")
        shutil.copytree(installed, fork / package, copy_function=link_unless_python, ignore=ignored)
        edited = fork / package / file
        for bytecode in edited.parent.glob(f"__pycache__/{edited.stem}.*"):
            bytecode.unlink()
        source = edited.read_text()
        for old, new in edits:
            assert old in source
            source = source.replace(old, new)
        edited.unlink()  # It may be a link to the installed file.
        edited.write_text(source)
        return fork

    return make
