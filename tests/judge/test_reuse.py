import pytest

from loaderguard.findings import Rule
from loaderguard.judge.checkers.reuse import check_reuse
from loaderguard.protocol.events import Answered, EndOfEpoch
from loaderguard.steps import Close, Finish, Iter, Next, Reuse

PERSISTENT = {"num_workers": 1, "persistent_workers": True}


@pytest.mark.parametrize(
    ("before", "options", "fails"),
    [
        ([Iter(), Next(), Close(), Reuse()], {}, True),
        ([Iter(), Finish(), EndOfEpoch(), Close(), Reuse()], {}, False),
        ([Close(), Reuse("loader")], {}, True),
        ([Iter(), Iter(1), Reuse()], PERSISTENT, True),
        ([Iter(1), Iter(), Reuse()], PERSISTENT, False),
        ([Iter(), Iter(1), Reuse()], {}, False),
    ],
)
def test_only_what_was_cut_short_must_raise_and_only_by_contract(before, options, fails, found):
    promised = {"options": options, "contract": {"ends_loudly": True}}
    rules = [rule for rule, _ in found(check_reuse, *before, Answered(False), **promised)]
    assert rules == [Rule.STILL_ANSWERS] * fails
    assert found(check_reuse, *before, **promised) == []
    assert found(check_reuse, *before, Answered(True), options=options) == []
