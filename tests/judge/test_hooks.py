import pytest

from loaderguard.findings import Rule
from loaderguard.judge.checkers.hooks import check_hook_errors, check_hooks, check_open_file
from loaderguard.protocol.events import Batch, EndOfEpoch, HookCalled, Read
from loaderguard.steps import Break, Finish, Iter

BEGIN, END = HookCalled("on_epoch_begin"), HookCalled("on_epoch_end")
FIRST, LAST = Read(0), Read(1)


def epoch(*events):
    return [Iter(), Finish(), *events, Batch([0, 1], []), EndOfEpoch(), Break()]


@pytest.mark.parametrize(
    ("epochs", "problem"),
    [
        ([[BEGIN, FIRST, LAST, END]] * 3, None),
        ([[FIRST, LAST], [END, FIRST, LAST], [END, FIRST, LAST]], None),
        ([[FIRST, BEGIN, LAST]] * 3, "is called too late"),
        ([[FIRST, END, LAST]] * 3, "is called too soon"),
        ([[FIRST, LAST, END, END]] * 3, "is called too soon"),
        ([[BEGIN, FIRST, LAST], [FIRST, LAST], [FIRST, LAST]], "is left out"),
    ],
)
def test_hooks_come_once_and_between_the_epochs(epochs, problem, history):
    items = [item for each in epochs for item in epoch(*each)]
    findings = check_hooks(history(*items, dataset={"length": 2, "hooks": True}))
    assert [each.details.hook_problem for each in findings] == ([problem] if problem else [])


def test_end_hooks_error_may_wait_for_the_next_epoch_but_no_longer(found):
    dataset = {"length": 2, "hooks": True, "failing_hook": "on_epoch_end"}
    assert found(check_hook_errors, *epoch(END), dataset=dataset) == []
    assert found(check_hook_errors, *epoch(END), *epoch(), dataset=dataset) == [
        (Rule.LOST_ERROR, 5)
    ]


@pytest.mark.parametrize(("opener", "findings"), [(8, []), (7, [(Rule.SHARED_FILE, 2)])])
def test_each_process_reads_through_its_own_file(opener, findings, found):
    reads = [Read(0, opened_by=7).at(pid=7), Read(1, opened_by=opener).at(pid=8)]
    assert found(check_open_file, *epoch(HookCalled("reopen"), *reads)) == findings
