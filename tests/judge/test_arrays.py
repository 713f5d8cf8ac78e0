import pytest

from loaderguard.findings import Rule
from loaderguard.judge.checkers.arrays import check_private_batches, check_views, check_writable
from loaderguard.judge.provocation import not_provoked
from loaderguard.protocol.events import ArraysSeen, ChildWrote, Read, ViewsSeen
from loaderguard.steps import EditInChild, Examine, Iter, Next

KEPT = [Iter(), Next(keep=True), Read(0).at(pid=2)]


def test_child_may_not_change_a_kept_array(found):
    edit = [check_private_batches, *KEPT, EditInChild()]
    assert found(*edit, ChildWrote(arrays=2, changed=0)) == []
    assert found(*edit, ChildWrote(arrays=2, changed=1)) == [(Rule.SHARED_BATCH, 3)]


@pytest.mark.parametrize(
    ("seen", "is_promised", "fails"),
    [
        (ArraysSeen(2), True, False),
        (ArraysSeen(2, read_only=1), False, False),
        (ArraysSeen(2, read_only=1), True, True),
        (ArraysSeen(2, read_only=1, writable_without_workers=True), False, True),
    ],
)
def test_read_only_array_is_held_to_a_promise_or_to_no_workers(seen, is_promised, fails, found):
    contract = {"writable_arrays": is_promised}
    findings = found(check_writable, *KEPT, Examine(), seen, contract=contract)
    assert findings == ([(Rule.READ_ONLY, 3)] if fails else [])


def test_promise_does_not_cover_an_array_that_no_worker_process_sent(found):
    items = [Iter(), Next(keep=True), Read(0), Examine(), ArraysSeen(1, read_only=1)]
    assert found(check_writable, *items, contract={"writable_arrays": True}) == []


@pytest.mark.parametrize("seen", [ViewsSeen(False, True), ViewsSeen(True, False)])
def test_views_are_owed_only_where_they_are_promised(seen, found):
    examine, promise = [check_views, *KEPT, Examine()], {"keeps_views": True}
    assert found(*examine, seen) == []
    assert found(*examine, seen, contract=promise) == [(Rule.VIEWS_COPIED, 3)]
    assert found(*examine, ViewsSeen(True, True), contract=promise) == []


@pytest.mark.parametrize(
    ("items", "attached", "reason"),
    [
        ([Iter(), Next(keep=True), Read(0), Examine(), ArraysSeen(1)], "array", "no batch came"),
        ([*KEPT, Examine(), ArraysSeen(0)], "array", "no plain numpy array"),
        ([*KEPT, Examine(), ArraysSeen(1, read_only=1)], "array", "its arrays are read-only"),
        ([*KEPT, Examine()], "views", "collation dropped the views"),
        ([*KEPT, EditInChild(), ChildWrote(0, 0)], "array", "no plain numpy array"),
    ],
)
def test_run_with_nothing_to_look_at_is_no_pass(items, attached, reason, history):
    assert reason in not_provoked(history(*items, dataset={"attached": attached}))
