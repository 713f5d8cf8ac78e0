"""The step that stops a loader while its workers start, on loaders of other designs."""

import pytest

from loaderguard.findings import Kind, Verdict
from loaderguard.judge.occurrences import occurrences_in
from loaderguard.triage.inspector import Inspector
from loaderguard.triage.script_check import script_shows_its_bug
from loaderguard.triage.script_writer import plans_for

INTERRUPTS = "start_interrupted/interrupts-leave-nothing"


@pytest.mark.sampled(one_in=2)
@pytest.mark.parametrize("scenario", [INTERRUPTS, "start_interrupted/closes-leave-nothing"])
def test_sound_loader_passes(judge, scenario):
    assert judge("starting.py:Sound", scenario).verdict is Verdict.PASS


@pytest.mark.parametrize(
    ("target", "reason"),
    [("starting.py:Unguarded", "its contract"), ("starting.py:Inline", "no worker process")],
)
def test_what_was_not_provoked_is_no_pass(judge, target, reason):
    result = judge(target, INTERRUPTS)
    assert result.verdict is Verdict.UNSUPPORTED
    assert reason in result.reason


@pytest.mark.thorough
def test_unguarded_start_leaks_and_its_script_shows_that(judge, session_for):
    result = judge("starting.py:Leaks", INTERRUPTS)
    assert [finding.kind for finding in result.findings] == [Kind.LEAK]
    with session_for("starting.py:Leaks") as session:
        plan = plans_for(occurrences_in([result])[0], [], session, Inspector())[0]
    assert script_shows_its_bug(plan)
