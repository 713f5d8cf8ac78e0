"""Each release that a regression names fails its scenario, and the fixed one passes it."""

import tomllib
from dataclasses import replace
from pathlib import Path

import pytest

from loaderguard.regression import catalogue
from loaderguard.render.text import explain
from loaderguard.run.session import Session

PUT_BACK = tomllib.loads(Path(__file__).with_name("put_back.toml").read_text())
EVIDENCE = [
    pytest.param(one, each, id=f"{one.name}-{each.release}{'-put-back' * each.put_back}")
    for one in catalogue()
    for each in one.shown_on
]


@pytest.mark.timeout(1800)  # The first test of a release installs it.
@pytest.mark.parametrize(("regression", "shown"), EVIDENCE)
def test_release_has_the_bug(regression, shown, python_with, target_for, edited_copy, monkeypatch):
    def result_on(release):
        target = replace(target_for(release, regression.name), python=str(python_with(release)))
        with Session(target) as session:
            return session.judge(regression.scenario(shown.scenario), regression.name)

    with monkeypatch.context() as patch:
        if shown.put_back:
            entry, python = PUT_BACK[regression.name], python_with(shown.release)
            package, _, file = entry["file"].partition("/")
            fork = edited_copy(package, file, *entry["edits"], python=python)
            patch.setenv("PYTHONPATH", str(fork))
        result = result_on(shown.release)
    assert shown.kind in [each.kind for each in result.findings], explain(result)
    if fixed := shown.release if shown.put_back else shown.fixed:
        result = result_on(fixed)
        assert result.verdict == "pass", explain(result)


@pytest.mark.parametrize("regression", catalogue(), ids=lambda each: each.name)
def test_regression_names_a_release_or_says_why_not(regression, target_for):
    assert bool(regression.shown_on) != bool(regression.why_not_shown)
    for each in regression.shown_on:
        assert regression.scenario(each.scenario)
        assert target_for(each.release, regression.name)
