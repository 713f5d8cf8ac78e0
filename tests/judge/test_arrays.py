import numpy
import pytest

from loaderguard.core.descriptions import axes_of
from loaderguard.findings import Rule
from loaderguard.judge.checkers.arrays import (
    check_axes,
    check_private_batches,
    check_views,
    check_writable,
)
from loaderguard.judge.provocation import not_provoked
from loaderguard.protocol.events import ArraysSeen, Batch, ChildWrote, Read, ViewsSeen
from loaderguard.steps import EditInChild, Examine, Iter, Next

KEPT = [Iter(), Next(keep=True), Read(0).at(pid=2)]


def test_batch_of_one_keeps_its_axis(found):
    full = [check_axes, Iter(), Next(2), Batch([0, 1], [], axes=2)]
    assert found(*full, Batch([2], [], axes=2)) == []
    assert found(*full, Batch([2], [], axes=None)) == []
    assert found(*full, Batch([2], [], axes=1)) == [(Rule.AXES, 2)]


def test_axes_count_containers_and_only_reach_arrays():
    sample = {"values": numpy.ones(3), "name": [[["deep"]]]}
    assert [axes_of(batch) for batch in (sample, [sample], [sample] * 2, "text")] == [2, 3, 3, 0]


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
