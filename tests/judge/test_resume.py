import pytest

from loaderguard.findings import Rule
from loaderguard.judge.checkers.delivery import check_delivery
from loaderguard.judge.checkers.order import check_finished_epoch
from loaderguard.judge.provocation import not_provoked
from loaderguard.protocol.events import Batch, EndOfEpoch, Raised
from loaderguard.steps import Break, Finish, Iter, Load, Next, Save, SetEpoch

REFUSAL = Raised("ValueError", "cannot resume")
ORDER, ANOTHER = list(range(20))[::-1], list(range(20))
ONE_BATCH = {"dataset": {"length": 20}, "options": {"batch_size": 20, "shuffle": True}}
AT_THE_LAST_BATCH = [SetEpoch(0), Iter(), Next(), Batch(ORDER, []), Save(), Finish(), EndOfEpoch()]


@pytest.mark.parametrize(
    ("methods", "told", "resumed", "fails"),
    [
        (["set_epoch"], 0, [], False),
        (["set_epoch"], 0, [ANOTHER], True),
        (["set_epoch"], 1, [ANOTHER], False),
        ([], 0, [ANOTHER], False),
        ([], 0, [ORDER], True),
    ],
)
def test_finished_epoch_is_known_by_its_number_or_its_order(methods, told, resumed, fails, found):
    batches = [Batch(samples, []) for samples in resumed]
    resume = [Break(), Load(), SetEpoch(told), Iter(), Finish(), *batches, EndOfEpoch()]
    can = {"methods": methods}
    findings = found(check_finished_epoch, *AT_THE_LAST_BATCH, *resume, can=can, **ONE_BATCH)
    assert findings == ([(Rule.EPOCH_REPEATED, 10)] if fails else [])


def test_loader_may_refuse_only_once_the_finished_epoch_is_named(found):
    loaded = [check_delivery, *AT_THE_LAST_BATCH, Break(), Load()]
    assert found(*loaded, SetEpoch(0), Iter(), REFUSAL, **ONE_BATCH) == []
    assert found(*loaded, Iter(), REFUSAL, **ONE_BATCH) == [(Rule.UNPROVOKED_ERROR, 8)]


@pytest.mark.parametrize(("taken", "is_provoked"), [(20, True), (8, False)])
def test_save_must_come_at_the_last_batch_of_the_loaders_own_size(taken, is_provoked, history):
    run = history(Iter(), Next(), Batch(ORDER[:taken], []), Save(), **ONE_BATCH)
    run.capabilities.supported["map"].remove("batch_size")
    assert (not_provoked(run) is None) is is_provoked


STARTED = [Iter(), Next(), Batch([3, 1], [])]
FROM_THE_START = [Iter(), Next(), Batch([1, 0], [])]


@pytest.mark.parametrize(
    ("rest", "rule"),
    [
        ([Save(), Break(), Load(), Iter(), Finish(), Batch([2, 0], []), EndOfEpoch()], None),
        ([Save(), Break(), Load(), Iter(), Next(), REFUSAL], None),
        ([Save(), Break(), Load(), Iter(), REFUSAL], None),
        ([Save(), Break(), Load(), REFUSAL, *FROM_THE_START], None),
        ([Save(), REFUSAL, Break(), Load(), REFUSAL, *FROM_THE_START], None),
        ([Save(), Break(), Load(), *FROM_THE_START], Rule.REPEATED),
        ([Save(), Next(), REFUSAL], Rule.UNPROVOKED_ERROR),
        ([Save(), Break(), Load(), Iter(), Break(), Iter(), REFUSAL], Rule.UNPROVOKED_ERROR),
    ],
)
def test_unrepeatable_stream_is_resumed_rightly_or_refused(rest, rule, found):
    stream = {"kind": "iterable", "length": 4, "shuffles": "each-pass"}
    findings = found(check_delivery, *STARTED, *rest, dataset=stream)
    assert [broken for broken, _ in findings] == ([rule] if rule else [])


def test_stream_that_repeats_may_not_be_refused(found):
    started = [Iter(), Next(), Batch([0, 1], []), Save(), Break(), Load(), REFUSAL]
    assert found(check_delivery, *started, dataset={"kind": "iterable"}) == [
        (Rule.UNPROVOKED_ERROR, 5)
    ]
