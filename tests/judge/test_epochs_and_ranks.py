import pytest

from loaderguard.findings import Rule
from loaderguard.judge.checkers.order import check_length, check_resumed_order, check_steady_order
from loaderguard.judge.checkers.randomness import (
    check_draws,
    check_epoch_number,
    check_reshuffle,
    check_seeds,
    check_shuffle,
)
from loaderguard.judge.checkers.ranks import check_ranks
from loaderguard.protocol.events import Batch, EndOfEpoch, EpochSet, LengthGiven, Read
from loaderguard.steps import (
    Break,
    Build,
    DropLoader,
    Finish,
    Iter,
    Length,
    Load,
    Next,
    Save,
    SetEpoch,
)

DRAWS = {"dataset": {"draws": True}}
SHUFFLED = {"dataset": {"length": 20}, "options": {"shuffle": True}}


def epoch(*batches, reads=()):
    delivered = (Batch(list(each), []) for each in batches)
    return [Iter(), Finish(), *reads, *delivered, EndOfEpoch(), Break()]


def draws(*numbers):
    return [Read(sample, draws={"numpy": number}) for sample, number in enumerate(numbers)]


def test_random_numbers_differ_within_an_epoch_and_from_the_last(found, history):
    assert (
        found(check_draws, *epoch(reads=draws(0.1, 0.2)), *epoch(reads=draws(0.3)), **DRAWS) == []
    )
    (within,) = check_draws(history(*epoch(reads=draws(0.1, 0.1)), **DRAWS))
    (across,) = check_draws(history(*epoch(reads=draws(0.1)) * 2, **DRAWS))
    assert within.message == "the random numbers of numpy repeat within an epoch"
    assert across.message == "the random numbers of numpy repeat from one epoch to the next"


def test_sample_that_is_read_again_within_an_epoch_may_draw_the_same(found):
    assert found(check_draws, *epoch(reads=draws(0.1) * 2), **DRAWS) == []


def test_abandoned_epoch_may_be_drawn_again(found):
    abandoned = [Iter(), Next(), *draws(0.1), Break()]
    assert found(check_draws, *abandoned, *epoch(reads=draws(0.1)), **DRAWS) == []


def test_shuffled_epoch_has_a_new_order(found):
    one, other = epoch([*range(10, 20), *range(10)]), epoch(range(19, -1, -1))
    assert found(check_reshuffle, *one, *other, **SHUFFLED) == []
    assert found(check_reshuffle, *one, *one, **SHUFFLED) == [(Rule.RESHUFFLE, 5)]


def test_shuffled_epoch_is_not_in_index_order(found):
    assert found(check_shuffle, *epoch(range(19, -1, -1)), **SHUFFLED) == []
    assert found(check_shuffle, *epoch(range(3)), **SHUFFLED) == []
    assert found(check_shuffle, *epoch(range(20)), **SHUFFLED) == [(Rule.NOT_SHUFFLED, 2)]


def test_loader_with_set_epoch_may_keep_its_order_until_it_is_told(found):
    one, can = epoch(range(19, -1, -1)), {"methods": ["set_epoch"]}
    assert found(check_reshuffle, *one, *one, can=can, **SHUFFLED) == []
    assert found(check_reshuffle, *one, SetEpoch(1), *one, can=can, **SHUFFLED) == [
        (Rule.RESHUFFLE, 6)
    ]


@pytest.mark.parametrize(("seen", "findings"), [(3, []), (0, [(Rule.EPOCH_NUMBER, 3)])])
def test_each_sample_is_read_from_a_copy_that_has_the_epochs_number(seen, findings, found):
    items = [SetEpoch(3), EpochSet(), *epoch([0], reads=[Read(0, epoch=seen)])]
    assert found(check_epoch_number, *items) == findings


@pytest.mark.parametrize(
    ("first", "second", "findings"),
    [
        ([[0, 2], [4]], [[1, 3], [5]], []),
        ([[0, 2], [4, 0]], [[1, 3], [5, 1]], []),
        ([[0, 2], [4, 5]], [[1, 3]], [(Rule.UNEQUAL_RANKS, 2)]),
        ([[0, 1], [2]], [[0, 1], [2]], [(Rule.RANKS, 7)]),
        ([[0, 2], [4]], [[1], [3]], [(Rule.RANKS, 7)]),
    ],
)
def test_ranks_share_the_dataset_in_equally_many_batches(first, second, findings, found):
    items = [*epoch(*first), DropLoader(), Build(), *epoch(*second)]
    assert found(check_ranks, *items, options={"world_size": 2}) == findings


@pytest.mark.parametrize(("second", "findings"), [([3, 4], []), ([4, 0], [(Rule.RANKS, 7)])])
def test_no_sample_is_repeated_while_another_is_dropped(second, findings, found):
    items = [*epoch([0, 1]), DropLoader(), Build(), *epoch(second)]
    options = {"world_size": 2, "batch_size": 2, "drop_last": True}
    assert found(check_ranks, *items, options=options, dataset={"length": 5}) == findings


ONE, OTHER = [*range(10, 20), *range(10)], range(19, -1, -1)


@pytest.mark.parametrize(
    ("orders", "findings"),
    [
        ([ONE, ONE, OTHER], []),
        ([ONE, OTHER, ONE], [(Rule.SEED, 7)]),
        ([ONE, ONE, ONE], [(Rule.SEED_IGNORED, 12)]),
    ],
)
def test_seed_fixes_the_order_and_the_next_seed_changes_it(orders, findings, found):
    items = [item for each in orders for item in (DropLoader(), Build(), *epoch(each))][2:]
    options = {"shuffle": True, "seed": 0}
    assert found(check_seeds, *items, dataset={"length": 20}, options=options) == findings


@pytest.mark.parametrize(("length", "findings"), [(3, []), (2, [(Rule.LENGTH, 3)])])
def test_len_is_the_number_of_batches(length, findings, found):
    items = [Length(), LengthGiven(length), *epoch([0, 1], [2, 3], [4, 5])]
    assert found(check_length, *items) == findings


def test_stream_has_one_order_in_every_epoch(found):
    one, other = epoch([0, 1], [2, 3]), epoch([2, 3], [0, 1])
    stream = {"dataset": {"kind": "iterable", "length": 4}, "options": {"num_workers": 2}}
    stream["other_kinds"] = ["map"]  # Only such a loader is known to take its streams in turn.
    assert found(check_steady_order, *other, *one, dataset={"length": 4}) == []
    assert found(check_steady_order, *one, *one, **stream) == []
    assert found(check_steady_order, *one, *other, **stream) == [(Rule.ORDER_CHANGES, 5)]


@pytest.mark.parametrize(
    ("resumed", "findings"), [([3, 0], []), ([0, 3], [(Rule.RESUMED_ORDER, 10)])]
)
def test_resumed_run_equals_the_unbroken_one(resumed, findings, found):
    saved = [Iter(), Next(), Batch([2, 1], []), Save(), *epoch([3, 0])[1:]]
    items = [*saved, DropLoader(), Build(), Load(), *epoch(resumed)]
    assert found(check_resumed_order, *items, options={"shuffle": True}) == findings
