import pytest

from loaderguard.findings import Rule
from loaderguard.judge.checkers.ending import check_exit_status
from loaderguard.protocol import events
from loaderguard.steps import Exit, Iter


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
