"""A regression that nothing fails proves nothing."""

import pytest

from loaderguard.explain import explain
from loaderguard.regression import catalogue

CASES = [
    pytest.param(each, variant, id=f"{each.name}-{variant.loader.__name__}-{variant.scenario}")
    for each in catalogue()
    for variant in each.variants
]


@pytest.mark.parametrize(("regression", "variant"), CASES)
def test_variant_fails_with_the_stated_kind_at_the_stated_step(regression, variant, judge):
    scenario = regression.scenario(variant.scenario)
    result = judge(variant.target, scenario, like="reference")
    found = [(finding.kind, type(scenario.program[finding.step])) for finding in result.findings]
    assert found[:1] == [(variant.kind, variant.step)], explain(result)


@pytest.mark.parametrize("regression", catalogue(), ids=lambda each: each.name)
def test_every_regression_has_a_variant_and_a_link(regression):
    assert regression.variants
    assert regression.link.startswith("https://")
