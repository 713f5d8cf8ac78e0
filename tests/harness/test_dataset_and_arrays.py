"""The checks on a dataset's own code and on kept arrays, from the loader to the script."""

import threading

import pytest

from loaderguard.judge.occurrences import occurrences_in
from loaderguard.regression import catalogue
from loaderguard.render.scripts import render_script
from loaderguard.triage.inspector import Inspector
from loaderguard.triage.script_trial import run_script
from loaderguard.triage.script_writer import plans_for

NAMES = {
    "set_epoch_replayed",
    "kept_batch_shared",
    "dataset_cut_short",
}
VARIANTS = [
    pytest.param(variant.target, regression.scenario(variant.scenario), id=variant.scenario)
    for regression in catalogue()
    if regression.name in NAMES
    for variant in regression.variants
]


def status_of_script(result, guard):
    plan = plans_for(occurrences_in([result])[0], [], guard, Inspector())[0]
    script = render_script(plan)
    status, printed = run_script(script, plan, threading.Event())
    assert status == 0 or "BUG: " in printed, script + printed
    return status


@pytest.mark.sampled(one_in=4)
@pytest.mark.parametrize(("variant", "scenario"), VARIANTS)
def test_script_tells_the_variant_from_the_reference_loader(variant, scenario, guard_for):
    with guard_for(variant, "reference") as guard:
        result = guard.judge(scenario, "test")
        assert status_of_script(result, guard) == 1
    with guard_for("loaderguard.loader:DataLoader", "reference") as guard:
        assert status_of_script(result, guard) == 0
