"""Values that Hypothesis draws, and that a scenario holds as a literal."""

import threading

import numpy
import pytest
from hypothesis import given, settings

from loaderguard.core.values import changed_among
from loaderguard.findings import Rule, Verdict
from loaderguard.judge.occurrences import occurrences_in
from loaderguard.property_tests.values import drawn_values
from loaderguard.regression import EPOCH
from loaderguard.render.scripts import render_script
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.subject.values import extra_of
from loaderguard.triage.inspector import Inspector
from loaderguard.triage.script_check import run_script
from loaderguard.triage.script_writer import plans_for

MATRIX = {"dtype": "|i1", "shape": (2, 3), "bytes": bytes(range(6)), "transposed": True}


def scenario_with(drawn):
    dataset = Dataset(4, structure="dict", extra="drawn", drawn=drawn)
    return Scenario("drawn", EPOCH, Options(2), dataset)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(drawn_values())
def test_drawn_values_are_valid_and_a_plain_list_of_them_is_unchanged(drawn):
    scenario = scenario_with(drawn)
    assert scenario.contradiction() is None
    sent, again = ([extra_of(scenario.dataset, i) for i in range(4)] for _ in range(2))
    assert changed_among(sent, {"extra": again}, lambda leaf: leaf) == []


def test_array_has_its_dtype_and_strides():
    array = extra_of(scenario_with(ascii([MATRIX])).dataset, 1)
    assert (array.dtype, array.strides) == (numpy.int8, (1, 3))


@pytest.mark.parametrize(
    "drawn",
    [
        *("", "[]", "7", "[print()]", "[1e999]", "[{1}]", "[{'dtype': '|i1'}]"),
        *(ascii([{**MATRIX, **bad}]) for bad in ({"dtype": "O"}, {"shape": (7,)}, {"shape": 6})),
    ],
)
def test_other_text_is_refused(drawn):
    assert scenario_with(drawn).contradiction().startswith("dataset.drawn:")


def test_changed_value_is_a_bug_with_a_script(judge, session_for):
    scenario = scenario_with(ascii([MATRIX]))
    assert judge("swept.py:Stacks", scenario).verdict is Verdict.PASS
    with session_for("swept.py:IgnoresStrides") as session:
        (found,) = occurrences_in([session.judge(scenario, "test")])
        plan = plans_for(found, [], session, Inspector())[0]
    assert found.finding.rule is Rule.VALUES
    script = render_script(plan)
    assert run_script(script, plan, threading.Event())[0] == 1, script
    fixed = script.replace("import IgnoresStrides as", "import Stacks as")
    assert run_script(fixed, plan, threading.Event())[0] == 0, fixed
