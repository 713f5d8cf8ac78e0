"""A campaign prefers the scenario that tries most that is new for its cost."""

from dataclasses import replace

import pytest

from loaderguard.findings import Result, Verdict
from loaderguard.fuzzing.choice import Chooser
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import Finish, Iter

EPOCH = Scenario("epoch", [Iter(), Finish()], Options(num_workers=2), Dataset(40))
SHUFFLED = replace(EPOCH, options=Options(num_workers=2, shuffle=True))
HOOKED = replace(EPOCH, dataset=Dataset(40, hooks=True))
SPAWNED = replace(EPOCH, options=Options(num_workers=2, multiprocessing_context="spawn"))


def after(*played):
    chooser = Chooser()
    for scenario, verdict in played:
        chooser.learn(Result("test", scenario, verdict))
    return chooser


@pytest.mark.parametrize(("old", "new"), [(SHUFFLED, HOOKED), (HOOKED, SHUFFLED)])
def test_what_has_not_been_run_comes_first(old, new):
    assert after((old, Verdict.PASS)).best([old, new]) == new


@pytest.mark.parametrize("expensive", [SPAWNED, replace(SHUFFLED, dataset=Dataset(4000))])
def test_expensive_scenario_waits_until_the_cheap_one_is_worn_out(expensive):
    assert after().best([expensive, EPOCH]) == EPOCH
    assert after(*[(EPOCH, Verdict.PASS)] * 100).best([EPOCH, expensive]) == expensive


def test_feature_that_provokes_nothing_is_passed_over():
    played = [(HOOKED, Verdict.UNSUPPORTED), *[(SHUFFLED, Verdict.PASS)] * 2]
    assert after(*played).best([HOOKED, SHUFFLED]) == SHUFFLED
    assert after((HOOKED, Verdict.PASS), *played[1:]).best([HOOKED, SHUFFLED]) == HOOKED
