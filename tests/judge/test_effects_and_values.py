import numpy
import pytest

from loaderguard.core.values import changed_among, new_dtypes
from loaderguard.findings import Rule
from loaderguard.judge.checkers.effects import (
    check_collate_fn,
    check_persistence,
    check_start_method,
    check_worker_init_fn,
)
from loaderguard.judge.checkers.seeded_draws import check_draws_of_ranks, check_draws_of_seeds
from loaderguard.judge.checkers.values import check_dtypes, check_values
from loaderguard.protocol.events import (
    Batch,
    EndOfEpoch,
    HookCalled,
    Raised,
    Read,
    ReadWithoutWorkers,
    ValuesSeen,
)
from loaderguard.steps import Break, Build, CompareValues, DropLoader, Finish, Iter, Next

ANEW = [DropLoader(), Build()]
CALL = HookCalled("callback")


def epoch(pid, *before, sample=0, **read):
    events = [event.at(pid=pid) for event in (*before, Read(sample, **read))]
    return [Iter(), Finish(), *events, Batch([sample], [sample]), EndOfEpoch(), Break()]


def test_persistent_workers_last_through_whole_epochs(found):
    options = {"num_workers": 1, "persistent_workers": True}
    assert found(check_persistence, *epoch(2), *epoch(2), options=options) == []
    assert found(check_persistence, *epoch(2), *epoch(3), options=options) == [
        (Rule.IGNORED_OPTION, 5)
    ]
    broken_off = [Iter(), Next(), Read(0).at(pid=2), Batch([0], [0]), Break()]
    assert found(check_persistence, *broken_off, *epoch(3), options=options) == []


@pytest.mark.parametrize(
    ("checker", "options", "right", "wrong"),
    [
        (check_start_method, {"multiprocessing_context": "spawn"}, [], {"in_a_fork": True}),
        (check_collate_fn, {"custom": "collate_fn"}, [CALL], {}),
        (check_worker_init_fn, {"custom": "worker_init_fn"}, [CALL], {}),
    ],
)
def test_argument_has_its_effect(checker, options, right, wrong, found):
    assert found(checker, *epoch(2, *right), options=options) == []
    assert found(checker, *epoch(2, **wrong), options=options) == [(Rule.IGNORED_OPTION, 2)]


def drawing(*numbers, samples=(0, 0, 0)):
    epochs = (epoch(2, sample=samples[at], draws={"numpy": n}) for at, n in enumerate(numbers))
    return [step for steps in epochs for step in (*steps, *ANEW)][: -len(ANEW)]


def test_ranks_draw_apart_unless_only_their_samplers_know_them(found):
    ranks = {"options": {"seed": 1, "world_size": 2}, "dataset": {"draws": True}}
    alike = drawing(0.5, 0.5, samples=(0, 1))
    assert found(check_draws_of_ranks, *alike, **ranks) == [(Rule.DRAWS, 7)]
    assert found(check_draws_of_ranks, *drawing(0.5, 0.6, samples=(0, 1)), **ranks) == []
    assert found(check_draws_of_ranks, *drawing(0.5, 0.5), **ranks) == []
    assert found(check_draws_of_ranks, *alike, **ranks, can={"parameters": {"sampler": ""}}) == []


def test_draws_follow_the_seed(found):
    own = {"options": {"seed": 1}, "dataset": {"draws": True}}
    of_the_framework = {**own, "can": {"has_global_seed": True}}
    assert found(check_draws_of_seeds, *drawing(0.1, 0.1, 0.2), **of_the_framework) == []
    assert found(check_draws_of_seeds, *drawing(0.1, 0.1, 0.1), **own) == [(Rule.DRAWS, 12)]
    assert found(check_draws_of_seeds, *drawing(0.1, 0.2, 0.3), **own) == []
    assert found(check_draws_of_seeds, *drawing(0.1, 0.2, 0.3), **of_the_framework) == [
        (Rule.SEED_DRAWS, 7)
    ]


def test_reads_before_the_epoch_do_not_count_against_the_seed(found):
    draw = {"draws": {"numpy": 0.1}}
    left_over = [Read(0, draws={"numpy": 0.7}), Read(1, draws={"numpy": 0.8})]
    run = [*epoch(2, **draw), *ANEW, *epoch(3, *left_over, **draw)]
    seeded = {"options": {"seed": 1}, "dataset": {"draws": True}, "can": {"has_global_seed": True}}
    assert found(check_draws_of_seeds, *run, **seeded) == []


@pytest.mark.parametrize(
    ("with_workers", "without", "rules"),
    [
        (ValuesSeen(), [], []),
        (ValuesSeen("1.5", "[1]"), [], [Rule.VALUES]),
        (ValuesSeen("0.1", "[0.1000001]", True), [ReadWithoutWorkers(False)], []),
        (ValuesSeen("0.1", "[0.1000001]", True), [ReadWithoutWorkers(True)], [Rule.VALUES]),
        (Raised("TypeError", "no"), [], []),
        (Raised("TypeError", "no"), [ReadWithoutWorkers(True)], [Rule.UNPROVOKED_ERROR]),
    ],
)
def test_value_is_refused_or_rounded_only_as_with_no_workers(with_workers, without, rules, found):
    run = [Iter(), Finish(), with_workers, CompareValues(), *without]
    settings = {"options": {"num_workers": 1}, "dataset": {"extra": "float"}}
    assert [rule for rule, _ in found(check_values, *run, **settings)] == rules


def test_keeping_the_dtype_takes_a_contract(found):
    run = [Iter(), Finish(), ValuesSeen(new_dtype="float64")]
    array = {"dataset": {"extra": "float32"}}
    assert found(check_dtypes, *run, **array) == []
    assert found(check_dtypes, *run, **array, contract={"keeps_dtypes": True}) == [(Rule.DTYPE, 2)]


@pytest.mark.parametrize(
    ("sent", "arrived", "dtypes"),
    [
        ([numpy.float32(1)], numpy.ones(1), ["float64"]),
        ([True], numpy.ones(1, "int64"), ["int64"]),
        ([numpy.ones(1, ">i4")], numpy.ones(1, "<i4"), []),
        ([numpy.float32(1)], [1.0], []),
        ([numpy.int8(1), numpy.int64(1)], numpy.ones(2, "int64"), []),
        ([numpy.array(["a"])], numpy.array(["a"], "U5"), []),
    ],
)
def test_only_numbers_that_agree_in_their_dtype_must_keep_it(sent, arrived, dtypes):
    assert new_dtypes(sent, {"extra": arrived, "other": numpy.ones(1, "int8")}) == dtypes


def test_rounding_an_array_takes_a_contract(found):
    run = [Iter(), Finish(), ValuesSeen("0.1", "[0.1000001]", True)]
    array = {"dataset": {"extra": "float64"}}
    assert found(check_values, *run, **array) == [(Rule.VALUES, 2)]
    assert found(check_values, *run, **array, contract={"rounds_to_float32": True}) == []


@pytest.mark.parametrize(
    ("batch", "changed"),
    [
        ([{"extra": [1, 2]}, {"extra": [2, 3]}], []),
        ({"extra": numpy.array([[1, 2], [2, 3]]).T, "other": 9}, []),
        ({"extra": [[1.0, 2.0, 0], [2.0, 3.0, 0]]}, []),
        ({"extra": [[1, 2], [3, 3]], "other": 2}, [[2, 3]]),
        ({"extra": [[3, 2], [2, 1]]}, [[1, 2], [2, 3]]),
    ],
)
def test_values_may_be_interleaved_or_padded_but_not_lost_or_reordered(batch, changed):
    assert changed_among([[1, 2], [2, 3]], batch, float) == changed
