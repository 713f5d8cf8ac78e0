"""The checks on a dataset's own code and on kept arrays, from the loader to the script."""

import threading

import pytest

from loaderguard.findings import Rule, Verdict
from loaderguard.judge.occurrences import occurrences_in
from loaderguard.regression import catalogue
from loaderguard.render.scripts import render_script
from loaderguard.render.text import explain
from loaderguard.triage.inspector import Inspector
from loaderguard.triage.script_check import run_script
from loaderguard.triage.script_writer import plans_for

NAMES = {
    "set_epoch_replayed",
    "kept_batch_shared",
    "arrays_changed_in_transit",
    "dataset_cut_short",
    "finished_epoch_repeated",
    "stream_replayed_blindly",
}
VARIANTS = [
    pytest.param(variant.target, regression.scenario(variant.scenario), id=variant.scenario)
    for regression in catalogue()
    if regression.name in NAMES
    for variant in regression.variants
]


def status_of_script(result, session):
    plan = plans_for(occurrences_in([result])[0], [], session, Inspector())[0]
    script = render_script(plan)
    status, printed = run_script(script, plan, threading.Event())
    assert status == 0 or "BUG: " in printed, script + printed
    return status


@pytest.mark.thorough
@pytest.mark.parametrize(("variant", "scenario"), VARIANTS)
def test_script_tells_the_variant_from_the_reference_loader(variant, scenario, session_for):
    with session_for(variant, "reference") as session:
        result = session.judge(scenario, "test")
        assert status_of_script(result, session) == 1
    with session_for("loaderguard.loader:DataLoader", "reference") as session:
        assert status_of_script(result, session) == 0


def test_loader_whose_arrays_are_always_read_only_is_not_accused(judge):
    result = judge("transports.py:FreezesEveryBatch", "arrays_changed_in_transit/writable-arrays")
    assert result.verdict is Verdict.UNSUPPORTED, explain(result)
    assert "read-only" in result.reason


def test_copied_views_break_the_promise_in_the_harness_and_in_the_script(session_for, scenarios):
    with session_for("transports.py:PromisesViews") as session:
        result = session.judge(scenarios["arrays_changed_in_transit/views-of-one-tensor"], "test")
        assert [finding.rule for finding in result.findings] == [Rule.VIEWS_COPIED]
        assert status_of_script(result, session) == 1
