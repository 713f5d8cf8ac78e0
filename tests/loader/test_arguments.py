import collections

import numpy as np
import pytest

from loaderguard.loader import (
    BatchSampler,
    DataLoader,
    DistributedSampler,
    RandomSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

STREAM = iter([1])


@pytest.mark.parametrize(
    ("arguments", "error", "named"),
    [
        ({"batch_size": 0}, ValueError, "batch_size"),
        ({"batch_size": 2.0}, TypeError, "batch_size"),
        ({"batch_size": True}, TypeError, "batch_size"),
        ({"batch_size": None, "drop_last": True}, ValueError, "drop_last"),
        ({"num_workers": -1}, ValueError, "num_workers"),
        ({"num_workers": 1, "timeout": -1}, ValueError, "timeout"),
        ({"num_workers": 1, "timeout": float("nan")}, ValueError, "timeout"),
        ({"num_workers": 1, "prefetch_factor": 0}, ValueError, "prefetch_factor"),
        ({"num_workers": 1, "prefetch_thread": True}, ValueError, "prefetch_thread"),
        (
            {"num_workers": 1, "multiprocessing_context": "frok"},
            ValueError,
            "multiprocessing_context",
        ),
        ({"num_workers": 1, "multiprocessing_context": 3}, TypeError, "multiprocessing_context"),
        ({"multiprocessing_context": "spawn"}, ValueError, "multiprocessing_context"),
        ({"prefetch_factor": 2}, ValueError, "prefetch_factor"),
        ({"persistent_workers": True}, ValueError, "persistent_workers"),
        ({"timeout": 1}, ValueError, "timeout"),
        ({"shuffle": "yes"}, TypeError, "shuffle"),
        ({"shuffle": True, "sampler": [0]}, ValueError, "shuffle"),
        ({"sampler": 3}, TypeError, "sampler"),
        ({"batch_sampler": [[0]], "batch_size": 2}, ValueError, "batch_size"),
        ({"batch_sampler": [[0]], "sampler": [0]}, ValueError, "sampler"),
        ({"collate_fn": 1}, TypeError, "collate_fn"),
        ({"worker_init_fn": 1}, TypeError, "worker_init_fn"),
        ({"worker_type": "fibre"}, ValueError, "worker_type"),
        ({"seed": -1}, ValueError, "seed"),
        ({"seed": 1, "generator": 1}, ValueError, "generator"),
        ({"dataset": STREAM, "shuffle": True}, ValueError, "shuffle"),
        ({"dataset": STREAM, "sampler": [0]}, ValueError, "sampler"),
        ({"dataset": None}, TypeError, "dataset"),
    ],
)
def test_bad_argument_is_named_at_construction(arguments, error, named):
    with pytest.raises(error, match=named):
        DataLoader(**{"dataset": range(4), **arguments})


def test_sampler_batch_sampler_and_no_batching(any_mode):
    data = {"a": 1, "b": 2, "c": 3}
    assert [each.tolist() for each in DataLoader(data, 2, sampler="cab", **any_mode)] == [
        [3, 1],
        [2],
    ]
    assert [each.tolist() for each in DataLoader(data, batch_sampler=["a", "cb"], **any_mode)] == [
        [1],
        [3, 2],
    ]
    unbatched = DataLoader([(1, "x"), None], None, **any_mode)
    assert (list(unbatched), len(unbatched)) == ([[1, "x"], None], 2)


def test_getitems_reads_a_batch_at_once():
    class Bulk(list):
        def __getitems__(self, indices):
            return [-self[i] for i in indices]

    assert [each.tolist() for each in DataLoader(Bulk([1, 2, 3]), 2)] == [[-1, -2], [-3]]


def test_random_samplers():
    assert collections.Counter(RandomSampler(range(5), num_samples=10)) == dict.fromkeys(
        range(5), 2
    )
    assert len(set(RandomSampler(range(1000), replacement=True, generator=0))) < 1000
    assert sorted(SubsetRandomSampler([7, 3, 5])) == [3, 5, 7]
    drawn = collections.Counter(
        WeightedRandomSampler([0, 1, 9], 1000, generator=np.random.default_rng(0))
    )
    assert drawn[0] == 0 < drawn[1] < drawn[2] / 5
    assert sorted(WeightedRandomSampler([1, 0, 2], 2, replacement=False)) == [0, 2]
    assert len(BatchSampler(range(7), 2, drop_last=True)) == 3


@pytest.mark.parametrize("weights", [[], [0, 0], [-1, 2], [[1]], [float("inf")]])
def test_bad_weights(weights):
    with pytest.raises(ValueError, match="weights"):
        WeightedRandomSampler(weights, 1)


@pytest.mark.parametrize(
    ("length", "drop_last", "each", "distinct"),
    [(10, False, 3, 10), (10, True, 2, 8), (1, False, 1, 1)],
)
def test_ranks_get_equal_shares(length, drop_last, each, distinct):
    shares = [
        list(DistributedSampler(range(length), 4, rank, drop_last=drop_last)) for rank in range(4)
    ]
    assert [len(share) for share in shares] == [each] * 4
    assert len({index for share in shares for index in share}) == distinct


def test_rank_comes_from_the_environment(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "1")
    assert list(DistributedSampler(range(4), shuffle=False)) == [1, 3]
    with pytest.raises(ValueError, match="rank"):
        DistributedSampler(range(4), rank=2)


def test_what_code_written_for_pytorch_passes():
    loader = DataLoader[int]([1], pin_memory=None, persistent_workers=None, pin_memory_device="")
    assert (loader.pin_memory, loader.generator, len(list(loader))) == (False, None, 1)


def test_keys_and_batches_of_any_sort(any_mode):
    data = {(0, 1): 5, "a": 6, 2: 7}
    loader = DataLoader(data, 3, sampler=SubsetRandomSampler(list(data)), **any_mode)
    assert sorted(next(iter(loader))) == [5, 6, 7]
    loader = DataLoader(range(4), batch_sampler=[(i for i in (3, 1))], **any_mode)
    assert next(iter(loader)).tolist() == [3, 1]
