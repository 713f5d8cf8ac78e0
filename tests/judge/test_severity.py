import pytest

from loaderguard.findings import Rule
from loaderguard.judge.checkers.noise import check_output
from loaderguard.judge.severity import severity_of
from loaderguard.steps import Iter

ABORT = """Fatal Python error: Aborted

Current thread 0x01 (most recent call first):
  File "/project/mine.py", line 2 in go
"""
NOISE = """Exception in thread Thread-1:
Traceback (most recent call last):
  File "/project/mine.py", line 9, in fill
KeyError: 7
"""


@pytest.mark.parametrize(
    ("rule", "ordinarily", "uncommonly"),
    [
        (Rule.OUT_OF_ORDER, "high", "medium"),
        (Rule.LOST_ERROR, "high", "medium"),
        (Rule.DEADLOCK, "high", "medium"),
        (Rule.NATIVE_CRASH, "high", "medium"),
        (Rule.READ_AHEAD, "high", "medium"),
        (Rule.ORPHAN, "high", "medium"),
        (Rule.TRACEBACK, "medium", "low"),
        (Rule.STALL, "medium", "low"),
        (Rule.SPIN, "medium", "low"),
        (Rule.UNPROVOKED_ERROR, "medium", "low"),
    ],
)
def test_severity_goes_by_the_harm_and_by_what_sets_it_off(rule, ordinarily, uncommonly):
    finding = rule.broken(1, "any words")
    assert severity_of(finding, ["dataset-raises", "workers"]) == ordinarily
    assert severity_of(finding, ["worker-dies", "workers"]) == uncommonly


def test_one_ordinary_trigger_among_several_makes_a_bug_ordinary():
    hang = Rule.DEADLOCK.broken(1, "any words")
    assert severity_of(hang, [], one_of=["worker-dies", "dataset-raises"]) == "high"
    assert severity_of(hang, [], one_of=["worker-dies", "unpicklable-sample"]) == "medium"


def test_abort_is_a_crash_and_does_not_hide_a_traceback(found):
    findings = found(check_output, Iter(), NOISE, ABORT)
    assert findings == [(Rule.NATIVE_CRASH, 1), (Rule.TRACEBACK, 1)]
