import pytest

from loaderguard.findings import Rule
from loaderguard.judge.checkers.leaks import check_growth, check_shared_memory
from loaderguard.judge.history import Counted, Resource
from loaderguard.steps import Census, Exit, Fill, Iter, Next


def censuses(resource, *counts):
    return [item for count in counts for item in (Census(), Counted({resource: count}))]


@pytest.mark.parametrize(
    ("resource", "counts", "leaks"),
    [
        (Resource.THREADS, (3, 5, 7), True),
        (Resource.THREADS, (3, 9, 9), False),
        (Resource.DESCRIPTORS, (3, 4, 5), False),
        (Resource.MEMORY, (100, 105, 110), False),
        (Resource.MEMORY, (100, 120, 140), True),
    ],
)
def test_only_steady_growth_is_a_leak(resource, counts, leaks, found):
    assert found(check_growth, *censuses(resource, *counts)) == [(Rule.CENSUS, 3)] * leaks


def test_growth_is_not_judged_before_the_last_census(found):
    assert found(check_growth, *censuses(Resource.THREADS, 3, 5, 7), Census(), status=None) == []


def test_kept_batches_may_take_memory_but_no_descriptors(found):
    keeping = [Iter(), Next(keep=True)]
    assert found(check_growth, *keeping, *censuses(Resource.MEMORY, 0, 50, 100)) == []
    assert found(check_growth, *keeping, *censuses(Resource.DESCRIPTORS, 0, 50, 100)) == [
        (Rule.CENSUS, 5)
    ]


@pytest.mark.parametrize(
    ("before", "left", "leaks"),
    [(Fill(), ["psm_1"], True), (Fill(), [], False), (Next(), ["psm_1"], False)],
)
def test_shared_memory_left_by_a_program_that_was_at_rest(before, left, leaks, history):
    done = history(Iter(), before, Exit("SIGTERM"), status=-15, left_in_shared_memory=left)
    assert [each.rule for each in check_shared_memory(done)] == [Rule.SHARED_MEMORY] * leaks
