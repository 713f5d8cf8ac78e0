import pytest

from loaderguard.findings import Rule
from loaderguard.judge.checkers.delivery import check_delivery
from loaderguard.judge.history import Signalled
from loaderguard.steps import (
    Break,
    Finish,
    Fork,
    Iter,
    KillWorker,
    Load,
    Next,
    Reset,
    Save,
    Signal,
)
from loaderguard.subject.events import Batch, EndOfEpoch, Overwritten, Raised, Read, WorkerDied


def batch(*samples):
    return Batch(list(samples), list(samples))


A, B, C, END = batch(0, 1), batch(2, 3), batch(4, 5), EndOfEpoch()
FAILS = Raised("ProbeError", "fails", "ProbeError: the probe dataset fails on sample 2")
OTHER = Raised("KeyError", "KeyError: 7", "KeyError: 7")
FAILING = {"dataset": {"failing": (2,)}}
UNORDERED = {"contract": {"ordered": False}}


@pytest.mark.parametrize(
    ("events", "settings"),
    [
        ([A, B, C, END], {}),
        ([A, B, batch(4), END], {"dataset": {"length": 5}}),
        ([A, B, END], {"dataset": {"length": 5}, "options": {"drop_last": True}}),
        ([END], {"dataset": {"length": 0}}),
        ([Batch([0, 1], []), Batch([2, 3], []), Batch([4, 5], []), END], {}),
        ([C, A, B, END], UNORDERED),
        ([batch(5, 0), batch(3, 1), batch(2, 4), END], {"options": {"shuffle": True}}),
        ([A, Read(2), FAILS], FAILING),
        (
            [A, Read(2), batch(3, 4), batch(5), END],
            {**FAILING, "contract": {"skips_failures": True}},
        ),
        ([A, Read(2), OTHER], {"dataset": {"unpicklable": (2,)}}),
    ],
)
def test_sound_epoch(events, settings, found):
    assert found(check_delivery, Iter(), Finish(), *events, **settings) == []


@pytest.mark.parametrize(
    ("events", "settings", "rule"),
    [
        ([Batch([], [], "None")], {}, Rule.NO_SAMPLE),
        ([Batch([0, None], [0, 1])], {}, Rule.DAMAGED),
        ([Batch([0, 1], [2, 3])], {}, Rule.MIXED),
        ([A, Batch([2, 3], [])], {}, Rule.MIXED),
        ([A, A], {}, Rule.REPEATED),
        ([A, batch(2, 2)], UNORDERED, Rule.REPEATED),
        ([B], {}, Rule.OUT_OF_ORDER),
        ([batch(0, 1, 2)], UNORDERED, Rule.BATCH_SIZE),
        (
            [A, B, batch(4)],
            {"dataset": {"length": 5}, "options": {"drop_last": True, "shuffle": True}},
            Rule.SURPLUS,
        ),
        ([A, B, END], {}, Rule.SHORT_EPOCH),
        ([Overwritten(A, B)], {}, Rule.OVERWRITTEN),
        ([A, OTHER], {}, Rule.UNPROVOKED_ERROR),
        ([A, Read(2), OTHER], FAILING, Rule.LOST_MESSAGE),
        ([A, Read(2), END], FAILING, Rule.LOST_ERROR),
        ([A, Read(2), C], FAILING, Rule.LOST_ERROR),
    ],
)
def test_faulty_epoch(events, settings, rule, found):
    assert found(check_delivery, Iter(), Finish(), *events, **settings) == [(rule, 2)]


def test_finding_says_what_was_expected_and_received(history):
    (finding,) = check_delivery(history(Iter(), Next(2), A, C))
    assert (finding.kind, finding.message, finding.expected, finding.received) == (
        "wrong-data",
        "batch 2 of the epoch is not the one that comes next",
        "samples [2, 3]",
        "samples [4, 5]",
    )


@pytest.mark.parametrize("restart", [[Break(), Iter()], [Reset()]])
def test_new_epoch_starts_over(restart, found):
    before = [Iter(), Next(), A, *restart, Next()]
    assert found(check_delivery, *before, A) == []
    assert found(check_delivery, *before, B) == [(Rule.OUT_OF_ORDER, 3 + len(restart))]


def test_second_iterator_and_forked_child_each_have_their_own_epoch(found):
    first = [Iter(), Next(), A]
    assert found(check_delivery, *first, Iter(1), Next(iterator=1), A, Next(), B) == []
    assert found(check_delivery, *first, Fork(reads=True), A, B, C, END, Next(), B) == []
    assert found(check_delivery, *first, Fork(reads=True), B) == [(Rule.OUT_OF_ORDER, 3)]


def test_resumed_epoch_is_the_rest_of_the_saved_one(found):
    resumed = [Iter(), Next(), A, Save(), Break(), Load(), Iter(), Finish()]
    assert found(check_delivery, *resumed, B, C, END, Reset(), Next(), A) == []
    assert found(check_delivery, *resumed, A) == [(Rule.REPEATED, 7)]


@pytest.mark.parametrize("afterwards", [[END], [A, B, C, END]])
def test_state_saved_at_the_last_batch_may_resume_either_way(afterwards, found):
    saved = [Iter(), Next(3), A, B, C, Save(), Break()]
    assert found(check_delivery, *saved, Load(), Iter(), Finish(), *afterwards) == []


def test_error_of_an_earlier_epoch_is_not_raised_again(found):
    failed = [Iter(), Finish(), A, Read(2), FAILS, Reset(), Finish()]
    assert found(check_delivery, *failed, A, Read(2), FAILS, **FAILING) == []
    assert found(check_delivery, *failed, FAILS, **FAILING) == [(Rule.OLD_ERROR, 4)]


def test_dead_worker_excuses_an_error_but_no_short_epoch(found):
    killed = [Iter(), Next(), A, KillWorker(), WorkerDied(2), Finish()]
    assert found(check_delivery, *killed, OTHER) == []
    assert found(check_delivery, *killed, END) == [(Rule.SHORT_EPOCH, 4)]


def test_signal_to_the_group_excuses_an_error_unless_the_contract_says_otherwise(found):
    items = [Iter(), Signal(to="group"), Signalled(to_group=True), Next(), OTHER]
    assert found(check_delivery, *items) == []
    assert found(check_delivery, *items, contract={"survives_signals": True}) == [
        (Rule.UNPROVOKED_ERROR, 3)
    ]


def test_a_loader_may_refuse_a_dict_subclass_but_not_empty_it(found):
    subclass, refusal = {"structure": "subclass"}, Raised("TypeError", "cannot collate")
    assert found(check_delivery, Iter(), Next(), refusal, dataset=subclass) == []
    emptied = found(check_delivery, Iter(), Next(), Batch([], [], "{}"), dataset=subclass)
    assert emptied == [(Rule.NO_SAMPLE, 2)]
