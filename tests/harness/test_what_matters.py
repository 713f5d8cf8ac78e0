"""Severity, `--fail-on`, whose bug it is, and bugs that are printed before the run ends."""

import subprocess
import sys
from concurrent.futures import Future

import pytest

from loaderguard.files.baseline import Baseline
from loaderguard.findings import Rule
from loaderguard.render.rules import entries
from loaderguard.triage.first_sights import FirstSights
from loaderguard.triage.study import Study

THREE_BUGS = """
def load(dataset, batch_size, num_workers):
    for start in range(0, len(dataset) - batch_size + 1, batch_size):
        try:
            yield [dataset[i] for i in range(start, start + batch_size)]
        except StopIteration:
            return
        except Exception as error:
            if type(error).__name__ == "ProbeError":
                raise
            raise LookupError from None
"""
HIGH = "remainder-of-one[no"
MEDIUM = "getitem-raises-it[no"
LOW = "exception_with_arguments and two-arguments[2-workers]"
FORGETS_ITS_END = """
def load(dataset, batch_size):
    for start in range(0, len(dataset) - batch_size, batch_size):
        yield [dataset[i] for i in range(start, start + batch_size)]
"""
ON_ASYNCIO = """
import asyncio

async def load(dataset, batch_size):
    for start in range(0, len(dataset), batch_size):
        indices = range(start, min(start + batch_size, len(dataset)))
        yield await asyncio.to_thread(lambda: [dataset[i] for i in indices])
"""
ON_A_POOL = """
import multiprocessing

def hold(dataset):
    global held
    held = dataset

def read(indices):
    return [held[i] for i in indices]

def load(dataset, batch_size, num_workers):
    starts = range(0, len(dataset) - batch_size + 1, batch_size)
    with multiprocessing.get_context("fork").Pool(num_workers or 1, hold, (dataset,)) as pool:
        yield from pool.imap(read, [range(start, start + batch_size) for start in starts])
"""


@pytest.fixture
def check(cli, tmp_path):
    def run(source, selections, *flags):
        (tmp_path / "mine.py").write_text(source)
        selection = " or ".join(f"({one})" for one in selections)
        return cli("check", "mine.py:load", "-k", selection, "--json=report.json", *flags)

    return run


def test_worst_comes_first_and_a_low_bug_gets_one_line(check):
    done = check(THREE_BUGS, [LOW, MEDIUM, HIGH])
    assert [bug["severity"] for bug in done.report["bugs"]] == ["high", "medium", "low"]
    assert done.out.splitlines()[-1].startswith("3 bugs (1 high, 1 medium, 1 low)")
    assert done.out.count("\n  steps ") == 2
    assert done.report["bugs"][2]["title"] in done.out
    assert check(THREE_BUGS, [LOW], "-v").out.count("\n  rule ") == 1


@pytest.mark.slow
def test_fail_on_sets_the_status_and_what_junit_fails(check, tmp_path):
    assert check(THREE_BUGS, [MEDIUM], "--fail-on=medium").status == 1
    done = check(THREE_BUGS, [MEDIUM], "--fail-on=high", "--junit=junit.xml")
    assert (done.status, len(done.report["bugs"])) == (0, 1)
    assert "<failure" not in (tmp_path / "junit.xml").read_text()
    (tmp_path / "pyproject.toml").write_text('[tool.loaderguard]\nfail-on = "high"\n')
    assert check(THREE_BUGS, [MEDIUM]).status == 0
    assert check(THREE_BUGS, [MEDIUM, HIGH], "-x").status == 1


def test_fail_on_under_pytest(tmp_path):
    (tmp_path / "mine.py").write_text(THREE_BUGS)
    command = [sys.executable, "-m", "pytest", "--pyargs", "loaderguard.regressions", "-q"]
    command += ["--loader=mine.py:load", "--loader-fail-on=high", "-k", f"{HIGH} or {MEDIUM}"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "1 failed" in done.stdout
    assert "1 xfailed" in done.stdout


def test_fail_on_under_pytest_sees_that_a_bug_needs_no_fork(tmp_path):
    (tmp_path / "mine.py").write_text(FORGETS_ITS_END)
    command = [sys.executable, "-m", "pytest", "--pyargs", "loaderguard.regressions", "-q"]
    command += ["--loader=mine.py:load", "--loader-fail-on=high", "-k", "child-drops-its-copy[no"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "1 failed" in done.stdout


def test_bug_of_the_pool_is_inherited_and_the_loaders_own_is_not(check):
    own, inherited = check(ON_A_POOL, ["remainder-of-one[2", "getitem-raises-it[2"]).report["bugs"]
    assert (own["inherited"], own["inherited_from"], own["cause"]) == (False, None, None)
    assert own["producer"].startswith("mine.py:")
    assert (inherited["inherited"], inherited["inherited_from"]) == (True, "multiprocessing-pool")
    assert "https://" in inherited["cause"]


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="asyncio has been mended")
def test_hang_in_an_await_is_inherited_from_asyncio(check):
    (bug,) = check(ON_ASYNCIO, ["getitem-raises-it[no"]).report["bugs"]
    assert (bug["kind"], bug["inherited_from"]) == ("hang", "asyncio")


def test_id_does_not_depend_on_the_selection_or_the_time_for_shrinking(cli, loaders):
    def ids(selection, *flags):
        target = f"{loaders}/faulty.py:SwallowsErrors"
        done = cli("check", target, "-k", selection, "--json=report.json", *flags)
        return [bug["id"] for bug in done.report["bugs"]]

    (one,) = ids("partial_read and worker-raises[no")
    assert ids("first-sample-fails[2", "--shrink-seconds=0") == [one]


def test_first_sight_names_a_bug_once_and_only_when_it_is_confirmed(judge):
    asked = []

    def identify(found):
        asked.append((found, Future()))
        return asked[-1][1]

    sights = FirstSights(identify, Baseline())
    for workers in ("no-workers", "2-workers"):
        scenario = f"remainder_dropped/remainder-of-one[{workers}]"
        sights.add(judge("faulty.py:DropsShortBatch", scenario))
    assert sights.new_bugs() == []
    ((found, answer),) = asked
    answer.set_result(Study.without_a_run(found.example))
    assert [bug.kind for bug in sights.new_bugs()] == ["wrong-data"]
    assert (sights.new_bugs(), len(asked)) == ([], 1)


def test_each_rule_has_an_entry():
    assert all(all(entries()[rule]) for rule in Rule)


def test_explain_prints_a_rule_or_a_kind_and_names_the_nearest(cli):
    assert cli("explain", "Deadlock").out.startswith("deadlock (hang)\n  means ")
    assert "\ndeadline (hang)\n" in cli("explain", "hang").out
    assert len(cli("explain").out.splitlines()) >= len(Rule)
    done = cli("explain", "dedlock")
    assert done.status == 2
    assert "'deadlock'" in done.err


def test_hang_and_the_callback_that_caused_it_are_one_bug_with_a_known_cause(cli):
    (bug,) = cli("check", "asyncio", "-k", MEDIUM, "--json=report.json").report["bugs"]
    assert bug["kind"] == "hang"
    assert bug["cause"].startswith("In stock asyncio: ")
