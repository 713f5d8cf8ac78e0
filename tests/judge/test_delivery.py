import pytest

from loaderguard.core.details import Extent
from loaderguard.findings import Rule
from loaderguard.judge.checkers.delivery import check_delivery
from loaderguard.judge.history import Signalled
from loaderguard.protocol.events import (
    Batch,
    EndOfEpoch,
    Overwritten,
    PickleRefused,
    Raised,
    Read,
    WorkerDied,
)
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


def batch(*samples):
    return Batch(list(samples), list(samples))


A, B, C, END = batch(0, 1), batch(2, 3), batch(4, 5), EndOfEpoch()
FAILS = Raised("ProbeError", "fails", "ProbeError: the probe dataset fails on sample 2")
OTHER = Raised("KeyError", "KeyError: 7", "KeyError: 7")
FAILING = {"dataset": {"failing": (2,)}}
PADDED = {"dataset": {"length": 5}, "contract": {"pads_last_batch": True}}
UNORDERED = {"contract": {"ordered": False}}


def test_full_batch_on_a_rank_has_at_least_its_share_of_the_batch_size(found):
    ranks = {"options": {"batch_size": 4, "world_size": 2}}
    assert found(check_delivery, Iter(), Finish(), A, batch(4), END, **ranks) == []
    small = [batch(0), batch(2), batch(4)]
    assert found(check_delivery, Iter(), Finish(), *small, END, **ranks) == [(Rule.SHORT_BATCH, 2)]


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
        ([A, PickleRefused(2), OTHER], {"dataset": {"unpicklable": (2,)}}),
        ([A, Read(2), FAILS, END], FAILING),
        ([A, Read(2), FAILS, OTHER], FAILING),
        ([A, Read(2), FAILS, C, END], FAILING),
        ([Read(2), FAILS, A, batch(3), C, END], FAILING),
        ([C, Read(2), FAILS, A, END], {**FAILING, **UNORDERED}),
        ([A, Read(2), FAILS, END], {"dataset": {"failing": (2,), "kind": "iterable"}}),
        ([batch(4), B, A, END], {**UNORDERED, "dataset": {"length": 5}}),
        ([A, B, batch(4, 4), END], PADDED),
        ([A, B, batch(4, 0), END], PADDED),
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
        ([A, Read(2), OTHER], {"dataset": {"unpicklable": (2,)}}, Rule.UNPROVOKED_ERROR),
        ([A, Read(2), FAILS, batch(4), END], FAILING, Rule.LOST_AFTER_ERROR),
        ([Read(2), FAILS, C, END], {**FAILING, **UNORDERED}, Rule.LOST_AFTER_ERROR),
        ([Read(2), FAILS, C, A], FAILING, Rule.OUT_OF_ORDER),
        ([Read(2), FAILS, A, OTHER], FAILING, Rule.UNPROVOKED_ERROR),
        ([A, B, batch(4, 9)], UNORDERED, Rule.DAMAGED),
        ([batch(0), batch(1)], UNORDERED, Rule.SHORT_BATCH),
        ([A, B, batch(4, 4)], {"dataset": {"length": 5}}, Rule.REPEATED),
        ([A, batch(2, 2)], PADDED, Rule.OUT_OF_ORDER),
        ([A, B, batch(4, 4), batch(4, 4)], PADDED, Rule.REPEATED),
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


def test_dead_worker_excuses_only_the_epoch_that_reports_it(found):
    killed = [Iter(), Next(), A, KillWorker(), WorkerDied(2), Finish()]
    assert found(check_delivery, *killed, OTHER, Reset(), Next(), A) == []
    assert found(check_delivery, *killed, B, C, END, Reset(), Next(), OTHER) == []
    assert found(check_delivery, *killed, OTHER, Reset(), Next(), OTHER) == [(Rule.NO_RECOVERY, 6)]


def test_loader_must_survive_a_sigterm_that_the_program_handles(found):
    items = [Iter(), Signal("SIGTERM", "group"), Signalled(to_group=True), Next()]
    assert found(check_delivery, *items, A) == []
    assert found(check_delivery, *items, OTHER) == [(Rule.DIES_OF_SIGTERM, 3)]


def test_ctrl_c_to_the_group_excuses_an_error_unless_the_contract_says_otherwise(found):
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


@pytest.mark.parametrize(
    ("items", "settings", "clues"),
    [
        ([Iter(), Finish(), B, C, END], {}, ["skipped"]),
        ([Iter(), Finish(), B, A, C, END], {}, ["overtaken"]),
        ([Iter(), Next(), B], {}, []),
        ([Iter(), Read(2, 0), Reset(), Next(), B], {}, ["stale"]),
        ([Iter(), Read(2, 0), Reset(), Read(2, 0), Next(), B], {}, []),
        ([Read(2, 0), Iter(), Next(), B], {}, []),
        ([Iter(), Read(2, 0), Finish(), A, C, FAILS], FAILING, ["may be late"]),
        ([Iter(), Read(2, 0), Finish(), A, C, FAILS, Finish(), END], FAILING, ["may be late"]),
        ([Iter(), Read(2, 0), Finish(), A, C, END], FAILING, []),
        ([Iter(), Read(2, 0), Finish(), END], FAILING, ["ended early"]),
        ([Iter(), Read(2, 0), Finish(), A, END], FAILING, []),
    ],
)
def test_clues_to_a_wrong_batch(items, settings, clues, history):
    (finding,) = check_delivery(history(*items, **settings))
    assert finding.details.clues == clues


def test_each_epoch_is_judged_afresh(found):
    run = [Iter(), Finish(), B, A, C, END, Reset(), Finish(), A, END]
    assert found(check_delivery, *run) == [(Rule.OUT_OF_ORDER, 2), (Rule.SHORT_EPOCH, 4)]


@pytest.mark.parametrize(
    ("batches", "rules"),
    [
        ([B, A, B, C], [Rule.OUT_OF_ORDER]),
        ([B, A, B], [Rule.OUT_OF_ORDER]),
        ([B, C], [Rule.OUT_OF_ORDER]),
        ([B, A], [Rule.OUT_OF_ORDER, Rule.SHORT_EPOCH]),
        ([B, Batch([None], [0]), C], [Rule.OUT_OF_ORDER, Rule.DAMAGED]),
    ],
)
def test_wrong_batch_explains_only_what_it_replaced_or_jumped_over(batches, rules, found):
    assert [rule for rule, _ in found(check_delivery, Iter(), Finish(), *batches, END)] == rules


def test_finding_has_the_extent_of_its_whole_epoch(history):
    (whole,) = check_delivery(history(Iter(), Finish(), A, A, A, END))
    (unfinished,) = check_delivery(history(Iter(), Next(2), A, A))
    assert (whole.details.extent, unfinished.details.extent) == (Extent(2, 2, of=3), None)


def test_extent_exceeds_another_only_in_both_number_and_share():
    known = Extent(1, 0, of=10)
    assert Extent(3, 0, of=10).exceeds(known)
    assert Extent(0, 1, of=10).exceeds(known)
    assert not Extent(2, 0, of=3).exceeds(known)
    assert not Extent(10, 0, of=100).exceeds(known)
