"""Each release that a regression names fails its scenario, and the fixed one passes it."""

import tomllib
from pathlib import Path

import pytest

from loaderguard.regression import catalogue

PUT_BACK = tomllib.loads(Path(__file__).with_name("put_back.toml").read_text())
EVIDENCE = [
    pytest.param(one, each, id=f"{one.name}-{each.release}{'-put-back' * each.put_back}")
    for one in catalogue()
    for each in one.shown_on
]


@pytest.mark.timeout(1800)  # The first test of a release installs it.
@pytest.mark.parametrize(("regression", "shown"), EVIDENCE)
def test_release_has_the_bug(regression, shown, python_with, target_for, edited_copy, cli):
    is_shared = shown.scenario in regression.shares
    name = shown.scenario if is_shared else f"{regression.name}/{shown.scenario}"

    def result_on(release, **variables):
        target = [*target_for(release, regression.name), "--python", python_with(release)]
        selection = ["-k", name.replace("/", " and "), "--jobs=1", "--json=report.json"]
        done = cli("check", *target, *selection, **variables)
        assert done.status in (0, 1), done.out + done.err
        (result,) = (each for each in done.report["results"] if each["id"] == name)
        return result["verdict"], [each["kind"] for each in result["findings"]]

    variables = {}
    if shown.put_back:
        entry, python = PUT_BACK[regression.name], python_with(shown.release)
        package, _, file = entry["file"].partition("/")
        variables["PYTHONPATH"] = edited_copy(package, file, *entry["edits"], python=python)
    assert shown.kind in result_on(shown.release, **variables)[1]
    if fixed := shown.release if shown.put_back else shown.fixed:
        assert result_on(fixed) == ("pass", [])


@pytest.mark.parametrize("regression", catalogue(), ids=lambda each: each.name)
def test_regression_names_a_release_or_says_why_not(regression, target_for):
    assert bool(regression.shown_on) != bool(regression.why_not_shown)
    for each in regression.shown_on:
        assert regression.scenario(each.scenario)
        assert target_for(each.release, regression.name)
