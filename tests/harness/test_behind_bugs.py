"""A known bug excuses itself, and hides nothing else."""

import shlex

import pytest

LOADER = """\
import threading


class Loader:
    def __init__(self, dataset, batch_size, drop_last=False):
        self.dataset, self.size, self.drop_last, self.left = dataset, batch_size, drop_last, None

    def __iter__(self):
        length, stale = len(self.dataset), self.left
        if "hang" in BUGS and length % self.size:
            threading.Event().wait()
        starts = range(0, length - self.drop_last * (length % self.size), self.size)
        if "tail" in BUGS:
            starts = starts[:-1]
        if "half" in BUGS and (stale or "tail" in BUGS):
            starts = starts[: len(starts) // 2]
        if "stale" in BUGS and stale:
            yield stale
        try:
            for start in starts:
                self.left = [self.dataset[i] for i in range(start, min(length, start + self.size))]
                yield self.left
        except Exception:
            if "swallow" not in BUGS:
                raise
        self.left = None
"""
SCENARIOS = """\
from loaderguard.regression import EPOCH, Regression
from loaderguard.scenario import Dataset, Scenario
from loaderguard.steps import Break, Iter, Next

regression = Regression("own", "delivery", "Own", "", [
    Scenario("whole", [*EPOCH]),
    Scenario("again", [Iter(), Next(2), Break(), *EPOCH]),
    Scenario("odd", [*EPOCH], dataset=Dataset(7)),
    Scenario("odd-error", [*EPOCH], dataset=Dataset(7, failing=(2,))),
])
"""


@pytest.fixture
def check(cli, tmp_path):
    (tmp_path / "test_own.py").write_text(SCENARIOS)

    def run(bugs, selected, *flags):
        (tmp_path / "mine.py").write_text(f"BUGS = {bugs!r}\n{LOADER}")
        chosen = " or ".join(f"own/{name}" for name in selected.split())
        own = ["--regressions=test_own.py", "-k", chosen, "--baseline=known.toml"]
        return cli("check", "mine.py:Loader", *own, "--json=report.json", *flags)

    return run


def new_bugs(done):
    return [bug for bug in done.report["bugs"] if bug["known"] is None]


@pytest.mark.parametrize(("known", "selected"), [("stale", "again"), ("tail", "whole")])
@pytest.mark.slow
def test_known_bug_does_not_excuse_a_greater_loss(known, selected, check):
    assert check(known, selected, "--update-baseline").status == 0
    assert check(known, selected).status == 0
    worse = check(f"{known} half", selected, "--shrink-seconds=0")
    assert worse.status == 1
    assert any(bug["title"].startswith("Samples are silently missing") for bug in new_bugs(worse))
    assert ("loses 1 and repeats 0 of a worker's 10 batches, but" in worse.out) == (known == "tail")
    assert "Shrinking" not in worse.out


def test_masked_scenario_is_run_without_the_bugs_trigger(check):
    recorded = check("hang", "odd", "--update-baseline")
    assert "steps  " in recorded.out, "a bug is shown in full as it is recorded"
    verdicts = {result["id"]: result["verdict"] for result in recorded.report["results"]}
    assert verdicts["own/odd-error[without:short-last-batch]"] == "pass"
    (behind,) = new_bugs(check("hang swallow", "odd", "--shrink-seconds=0"))
    assert (behind["kind"], behind["again"].split()[-1]) == ("wrong-error", "own/odd-error")


def test_what_stays_masked_is_unchecked_and_not_known(check):
    done = check("tail", "whole again", "--update-baseline")
    verdicts = {result["id"]: result["verdict"] for result in done.report["results"]}
    assert verdicts == {"own/whole": "known", "own/again": "unsupported"}
    assert done.report["masked"] == {"own/again": done.report["bugs"][0]["id"]}
    assert "1 unchecked behind a bug" in done.out


@pytest.mark.thorough
def test_known_bug_can_be_read_and_is_announced_once_it_has_gone(check, cli, tmp_path):
    (bug,) = check("stale", "again", "--update-baseline", "--shrink-seconds=0").report["bugs"]
    read = check("stale", "again", "--out=out", "--shrink-seconds=0")
    assert (read.status, read.report["bugs"][0]["script_shows"]) == (0, True)
    assert check("stale", "again", "--no-baseline", "--shrink-seconds=0").status == 1

    fixed = check("", "again")
    assert f"Gone: {bug['title']}" in fixed.out
    assert cli(*shlex.split(fixed.report["gone"][0]["retire"])[1:]).status == 0
    assert bug["id"] not in (tmp_path / "known.toml").read_text()


def test_first_new_bug_ends_the_run_and_a_known_one_does_not(check):
    check("stale", "again", "--update-baseline", "--shrink-seconds=0")
    done = check("stale hang", "again odd", "-x", "--shrink-seconds=0")
    assert [result["verdict"] for result in done.report["results"]] == ["known", "fail"]
    assert (done.status, done.report["left_out"]) == (1, 1)
