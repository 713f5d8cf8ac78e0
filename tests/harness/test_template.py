"""A slow import is made once, unless a fork of it would behave differently."""

import os
import textwrap
import threading
from pathlib import Path

import pytest

from loaderguard import linux
from loaderguard.findings import Verdict
from loaderguard.observe.linux import procfs
from loaderguard.protocol.events import Started
from loaderguard.run.session import Session
from loaderguard.scenario import Scenario
from loaderguard.steps import Exit, Finish, Iter
from loaderguard.subject.imports import THE_TARGET
from loaderguard.targets import resolve
from loaderguard.triage.confirmation import Confirmations

EPOCH = Scenario("epoch", [Iter(), Finish()])
EPOCH_AND_EXIT = Scenario("exit", [Iter(), Finish(), Exit()])
NOTES = "with open('imported', 'a') as file:\n    file.write(__name__ + ' ')\n"
LOAD = "def load(dataset):\n    return ([dataset[i]] for i in range(len(dataset)))\n"


@pytest.fixture
def target(tmp_path, monkeypatch):
    """target(code) gives a Session for `load` in that code. It may import `slow` and `slower`."""
    monkeypatch.chdir(tmp_path)
    for name in ("slow", "slower"):
        Path(f"{name}.py").write_text(f"import time\ntime.sleep(0.3)\n{NOTES}")

    def make(code, name="mine.py:load", **options):
        Path("mine.py").write_text(NOTES + LOAD + textwrap.dedent(code))
        return Session(resolve(name), **options)

    return make


def imports_in_a_run(session):
    session.judge(EPOCH, "warm-up")
    Path("imported").write_text("")
    assert session.judge(EPOCH, "test").verdict is Verdict.PASS
    return Path("imported").read_text().split()


def kinds(session, scenario):
    return [each.kind for each in session.judge(scenario, "test").findings]


def test_slow_imports_are_made_once_and_in_their_order(target):
    code = """
        import slower

        def load(dataset, load=load):
            import slow
            return load(dataset)
    """
    with target(code) as session:
        assert imports_in_a_run(session) == []
    Path("imported").write_text("")
    with Session(session.target, session.capabilities) as in_another_job:
        assert kinds(in_another_job, EPOCH) == []
    assert Path("imported").read_text().split() == ["mine", "slower", "slow"]


@pytest.mark.thorough
def test_jobs_and_shrinking_import_nothing_again(target, cli):
    code = """
        import slow

        def load(dataset, load=load):
            return (each for at, each in enumerate(load(dataset)) if at != 2)
    """
    with target(code):
        in_the_preflight = Path("imported").read_text().count("slow")
    Path("imported").write_text("")
    done = cli("check", "mine.py:load", "-k", "static_mode_exit/finish-then-exit", "--jobs", 2)
    assert (done.status, "Shrinking each bug" in done.out) == (1, True), done.out
    # The confirmation is run without the learned imports.
    assert Path("imported").read_text().count("slow") == in_the_preflight + 1


def test_session_imports_for_itself_if_it_cannot_use_the_shared_fork_server(target, monkeypatch):
    def imports_of_a_run(session):
        Path("imported").write_text("")
        with session:
            assert kinds(session, EPOCH) == []
        return Path("imported").read_text().split()

    with target("import slow") as session:
        shared, unreadable, late = (session.another(threading.Event()) for _ in range(3))
        assert imports_of_a_run(shared) == []
        with monkeypatch.context() as patch:
            patch.setattr(procfs, "caveat", lambda pid: "the wait states cannot be read")
            assert imports_of_a_run(unreadable) == ["mine", "slow"]
    assert imports_of_a_run(late) == ["mine", "slow"]


def test_import_that_only_looks_at_its_process_id_is_made_once(target):
    with target("import os, slow\nHAS_IO = os.path.exists(f'/proc/{os.getpid()}/io')") as session:
        if session.history_of(EPOCH).first(Started).pid < 300:
            pytest.skip("CPython keeps so small a number for good, as if the import had kept it")
        assert imports_in_a_run(session) == []


def test_each_process_seeds_numpy_afresh_unless_its_parent_has_used_it(target):
    code = """
        import numpy, os

        def draw_in_a_child():
            if not os.fork():
                with open("draws", "a") as file:
                    print(numpy.random.random(), file=file)
                os._exit(0)
            os.wait()

        def load(dataset, load=load):
            draw_in_a_child(), draw_in_a_child()
            from numpy.random.mtrand import RandomState
            assert numpy.random.RandomState is RandomState
            draw_in_a_child(), draw_in_a_child()
            return load(dataset)
    """
    with target(code) as session:
        Path("draws").write_text("")
        assert kinds(session, EPOCH) == kinds(session, EPOCH) == []
    draws = Path("draws").read_text().split()
    assert (draws[2], draws[6], len(set(draws))) == (draws[3], draws[7], 6)


def test_fresh_imports_everything_each_time(target):
    with target("import slow", fresh=True) as session:
        assert imports_in_a_run(session) == ["mine", "slow"]


UNFIT = {
    "thread": "import threading as t; t.Thread(target=t.Event().wait, daemon=True).start()",
    "native thread": "import ctypes; c = ctypes.CDLL(None); "
    "c.pthread_create(ctypes.byref(ctypes.c_long()), None, c.pause, None)",
    "process": "import subprocess; child = subprocess.Popen(['true'])",
    "descriptor": "import os; ends = os.pipe()",
    "shared memory": "import multiprocessing; lock = multiprocessing.get_context('fork').Lock()",
    "temporary folder": "import tempfile; folder = tempfile.mkdtemp()",
    "timer": "import signal; signal.alarm(1000)",
    "process id": "from os import getpid; OWNER = getpid()",
    "process id as text": "import os; OWNER = f'pid-{os.getpid()}'",
    "fork hook": "import os; os.register_at_fork(after_in_child=dict)",
}


@pytest.mark.sampled(one_in=6)
@pytest.mark.parametrize("case", UNFIT)
@pytest.mark.slow
def test_module_that_cannot_be_forked_gives_way_to_what_it_imports(target, case):
    with target(f"import slow\n{UNFIT[case]}") as session:
        assert session.capabilities.imports == ["slow"]
        assert imports_in_a_run(session) == ["mine"]


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["mine.py:load", "mine:load"])
def test_nothing_after_an_unfit_library_is_preloaded(target, name):
    Path("busy.py").write_text(NOTES + UNFIT["thread"])
    with target("import slow, busy, slower", name) as session:
        assert imports_in_a_run(session) == ["mine", "busy", "slower"]


def test_what_an_unfit_import_left_is_removed(target):
    code = """
        import os, slow, subprocess
        child = subprocess.Popen(["sleep", "1000"])
        with open("children", "a") as file:
            print(child.pid, file=file)
        if "LOADERGUARD_SCENARIO_FOLDER" not in os.environ:  # This is the template.
            segment = open(f"/dev/shm/loaderguard-test-{child.pid}x", "w")
    """
    target(code).close()
    children = Path("children").read_text().split()
    assert not any(linux.threads(int(pid)) for pid in children)
    assert not {f"loaderguard-test-{pid}x" for pid in children} & linux.shared_memory()


@pytest.mark.parametrize(
    "difference",
    [
        "def load(data, load=load):\n    assert os.getppid() == PARENT\n    return load(data)",
        "atexit.register(lambda: 1 / (os.getppid() != PARENT))",
    ],
)
def test_fork_server_is_dropped_if_the_preflight_goes_differently_in_it(target, difference):
    with target(f"import atexit, os, slow\nPARENT = os.getppid()\n{difference}") as session:
        assert session.capabilities.imports == []


def test_failure_that_only_the_fork_server_causes_is_taken_back(target):
    code = """
        import os, slow
        PARENT = os.getppid()

        def load(dataset, load=load):
            yield from load(dataset)
            assert os.getppid() == PARENT
    """
    with target(code) as session, Confirmations(session) as confirmations:
        result = session.judge(EPOCH, "test")
        assert result.verdict is Verdict.FAIL
        assert confirmations.settle([result])[0].verdict is Verdict.PASS


def test_finalizer_of_a_loader_in_a_preloaded_global_still_runs(target, loaders):
    with target(f"import slow\n{(loaders / 'exits.py').read_text()}\nload = InAGlobal") as session:
        assert session.capabilities.imports == [THE_TARGET]
        assert kinds(session, EPOCH) == kinds(session, EPOCH_AND_EXIT) == ["exit-noise"]


@pytest.mark.thorough
def test_import_that_becomes_unfit_later_is_left_to_the_subject(target, monkeypatch):
    with target(f"import os, slow\nif 'LATER' in os.environ:\n    {UNFIT['thread']}") as session:
        assert session.capabilities.imports == [THE_TARGET]
    monkeypatch.setitem(os.environ, "LATER", "1")
    with Session(session.target, session.capabilities) as on_another_host:
        assert imports_in_a_run(on_another_host) == ["mine", "slow"]
