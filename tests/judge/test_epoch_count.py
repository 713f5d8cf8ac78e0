from loaderguard.findings import Rule
from loaderguard.judge.checkers.epoch_count import check_epoch_count
from loaderguard.judge.provocation import not_provoked
from loaderguard.protocol.events import Batch, EndOfEpoch, EpochSet, Read
from loaderguard.steps import Break, Finish, Iter, SetDatasetEpoch, SetEpoch

COUNTS = {"kind": "iterable", "length": 1, "counts_epochs": True}
TOLD = EpochSet().at(pid=2)


def epoch(count, pid=2):
    return [
        Iter(),
        Finish(),
        Read(0, epoch=count).at(pid=pid),
        Batch([0], []),
        EndOfEpoch(),
        Break(),
    ]


def test_loader_may_not_put_the_count_back_unasked(found):
    def rules(*items):
        return [rule for rule, _ in found(check_epoch_count, *items, dataset=COUNTS)]

    assert rules(*epoch(1), TOLD, *epoch(1)) == [Rule.COUNT_UNDONE]
    assert rules(*epoch(1), TOLD, *epoch(2)) == []
    assert rules(*epoch(1), SetEpoch(0), TOLD, *epoch(1)) == []
    assert rules(*epoch(1), *epoch(1)) == []
    assert rules(TOLD, *epoch(1), *epoch(1, pid=3)) == []


def test_count_is_tried_only_on_a_copy_that_is_read_again(history):
    assert not_provoked(history(*epoch(1), *epoch(2), dataset=COUNTS)) is None
    assert "two epochs" in not_provoked(history(*epoch(1), *epoch(1, pid=3), dataset=COUNTS))


def test_shuffling_hook_is_tried_only_on_two_copies(history):
    def reason(*items):
        return not_provoked(history(*items, dataset={"shuffles": "in-set_epoch"}))

    told = [SetDatasetEpoch(), EpochSet()]
    assert reason(*told, *epoch(1), Read(1).at(pid=3)) is None
    assert "no two processes" in reason(*told, *epoch(1))
    assert "nothing called" in reason(*epoch(1), Read(1).at(pid=3))
