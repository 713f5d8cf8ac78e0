"""A regression that nothing fails proves nothing."""

import re
import subprocess
import sys
from dataclasses import replace

import pytest

from loaderguard.judge.grouping import group
from loaderguard.judge.occurrences import occurrences_in
from loaderguard.judge.resemblance import resembled
from loaderguard.observe import idle
from loaderguard.regression import Family, catalogue
from loaderguard.render.text import explain
from loaderguard.run.session import Session
from loaderguard.targets import resolve

CASES = [
    pytest.param(each, variant, id=f"{each.name}-{variant.loader.__name__}-{variant.scenario}")
    for each in catalogue()
    for variant in each.variants
]


@pytest.mark.parametrize(("regression", "variant"), CASES)
def test_variant_fails_with_the_stated_kind_at_the_stated_step(
    regression, variant, session_for, monkeypatch
):
    # A spin need not burn a core for as long as a warm-up may last. Other tests hold that limit.
    monkeypatch.setattr(idle, "_WARM_UP_CPU", idle.SPIN_SECONDS)
    scenario = regression.scenario(variant.scenario)
    # A variant takes what its base takes, and one preflight serves all of them.
    base = next(each for each in variant.loader.__mro__ if ".regressions." not in each.__module__)
    with session_for(f"loaderguard.loader:{base.__name__}", "reference") as sound:
        capabilities, server = sound.capabilities, sound.warm_server
    with Session(resolve(variant.target, "reference"), capabilities, warm_server=server) as session:
        result = session.judge(scenario, regression.name)
    found = [(finding.kind, type(scenario.program[finding.step])) for finding in result.findings]
    assert found, explain(result)
    assert found[0][0] is variant.kind, explain(result)
    assert issubclass(found[0][1], variant.step), explain(result)
    first = group(occurrences_in([replace(result, findings=result.findings[:1])]))[0]
    assert resembled(first, catalogue()) is not None


@pytest.mark.parametrize("regression", catalogue(), ids=lambda each: each.name)
def test_every_regression_has_a_variant_a_link_a_sign_and_a_remedy(regression):
    assert regression.variants
    assert regression.signs
    assert regression.remedy
    module = sys.modules[regression.variants[0].loader.__module__]
    says_it_has_none = "No public report is known" in " ".join(module.__doc__.split())
    assert regression.link.startswith("https://") != says_it_has_none


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("DataLoader", ["map", "iterable"]),
        ("ChunkDataset", ["chunks"]),
        ("ShardedReader", ["shards"]),
    ],
)
def test_class_like_the_reference_gets_no_credit_for_the_others(name, kinds, session_for):
    with session_for(f"loaderguard.loader:{name}", "reference") as session:
        assert list(session.capabilities.supported) == kinds


@pytest.mark.thorough
@pytest.mark.parametrize("selection", [("-m", "reset_epoch"), ("-k", "reset-epoch")])
def test_family_is_selected(selection, tmp_path):
    command = [
        "-m",
        "pytest",
        "--pyargs",
        "loaderguard.regressions",
        "--strict-markers",
        "--co",
        "-q",
    ]
    out = subprocess.check_output([sys.executable, *command, *selection], cwd=tmp_path, text=True)
    members = {each.name for each in catalogue() if each.family is Family.RESET_EPOCH}
    only_share = {each.name for each in catalogue() if not each.scenarios}
    assert set(re.findall(r"test_(\w+)\.py::", out)) == members - only_share | {"sweeps"}
