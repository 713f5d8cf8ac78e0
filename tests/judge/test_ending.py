import pytest

from loaderguard.findings import Rule
from loaderguard.judge.checkers.ending import check_exit_status, check_late_reads, check_output
from loaderguard.steps import Break, Collect, DropLoader, Exit, Fill, Iter, KillWorker
from loaderguard.subject import events

TRACEBACK = """\
Exception in thread Thread-1:
Traceback (most recent call last):
  File "/project/mine.py", line 21, in fill
    out.put(item)
KeyError: 7
"""


@pytest.mark.parametrize(
    ("items", "status", "findings"),
    [
        ([Exit()], 0, []),
        ([Exit("sys.exit")], 7, []),
        ([Exit("SIGTERM")], 143, []),
        ([Iter()], None, []),
        ([Exit()], -6, [(Rule.EXIT_STATUS, 1)]),
        ([Exit("raise")], 0, [(Rule.EXIT_STATUS, 1)]),
        ([Iter()], 9, [(Rule.EXIT_STATUS, 1)]),
        ([Exit("SIGTERM"), events.Survived()], 0, [(Rule.SURVIVED, 1)]),
        ([events.DescriptorsClosed()], 0, [(Rule.DESCRIPTORS, 0)]),
    ],
)
def test_exit_status(items, status, findings, found):
    assert found(check_exit_status, *items, status=status) == findings


def test_traceback_is_placed_and_named(history):
    (finding,) = check_output(history(Iter(), "a warning\n", Break(), TRACEBACK))
    assert (finding.rule, finding.step, finding.place) == (Rule.TRACEBACK, 2, "mine.py:fill")
    assert finding.message == "a traceback was printed: KeyError: 7"


def test_other_output_is_no_finding(found):
    assert found(check_output, Iter(), "UserWarning: few cores\n") == []


def test_loader_may_report_a_killed_worker(found):
    assert found(check_output, Iter(), KillWorker(), events.WorkerDied(2), TRACEBACK) == []


def test_ctrl_c_may_be_loud_unless_the_contract_says_otherwise(found):
    items = [Exit("SIGINT"), TRACEBACK.replace("KeyError: 7", "KeyboardInterrupt")]
    assert found(check_output, *items) == []
    assert found(check_output, *items, contract={"quiet_on_interrupt": True}) == [
        (Rule.TRACEBACK, 1)
    ]


def test_transform_after_the_exit_hook(found):
    ending = [Iter(), Fill(), Break(), DropLoader(), Collect(), Exit(), events.ModeLeft()]
    late = [events.Read(4), events.TransformFailed(4, "the mode was left")]
    assert found(check_late_reads, *ending) == []
    assert found(check_late_reads, *ending, *late) == [(Rule.LATE_TRANSFORM, 6)]
