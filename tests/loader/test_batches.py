import collections

import numpy as np
import pytest

from loaderguard.loader import DataLoader, IterableDataset, default_collate, get_worker_info

Point = collections.namedtuple("Point", "x y")


def lists(loader):
    return [batch.tolist() for batch in loader]


class Split(IterableDataset):
    def __init__(self, *shares):
        self.shares = shares

    def __iter__(self):
        info = get_worker_info()
        return iter(self.shares[info.id if info else 0])


@pytest.mark.parametrize(
    ("length", "drop_last", "expected"),
    [
        (0, False, []),
        (1, False, [[0]]),
        (1, True, []),
        (5, False, [[0, 1], [2, 3], [4]]),
        (5, True, [[0, 1], [2, 3]]),
    ],
)
def test_each_epoch_is_whole_and_in_order(length, drop_last, expected, any_mode):
    loader = DataLoader(range(length), 2, drop_last=drop_last, **any_mode)
    assert lists(loader) == lists(loader) == expected
    assert len(loader) == len(iter(loader)) == len(expected)


def test_every_start_method(start_method):
    assert lists(DataLoader(range(3), 2, num_workers=2, multiprocessing_context=start_method)) == [
        [0, 1],
        [2],
    ]


@pytest.mark.parametrize("worker_type", ["process", "thread"])
def test_uneven_streams_take_turns_until_each_ends(worker_type):
    loader = DataLoader(
        Split(range(7), [], [10, 11, 12]),
        2,
        num_workers=3,
        worker_type=worker_type,
        persistent_workers=True,
    )
    assert lists(loader) == lists(loader) == [[0, 1], [10, 11], [2, 3], [12], [4, 5], [6]]


def test_stream_that_rewinds_is_read_once(any_mode):
    class Rewinds:
        def __iter__(self):
            self.left = [2, 1, 0]
            return self

        def __next__(self):
            if self.left:
                return self.left.pop()
            self.left = [2, 1, 0]
            raise StopIteration

    assert lists(DataLoader(Rewinds(), 2, prefetch_thread=bool(any_mode))) == [[0, 1], [2]]


def test_shuffle_differs_by_epoch_and_repeats_for_a_seed(any_mode):
    first, second = (DataLoader(range(50), 50, shuffle=True, generator=3, **any_mode) for _ in "ab")
    epochs = [lists(first), lists(first)]
    assert epochs == [lists(second), lists(second)]
    assert epochs[0] != epochs[1]
    assert sorted(epochs[0][0]) == list(range(50))


def test_nested_batch_keeps_its_structure(any_mode):
    samples = [
        {"at": Point(i, np.full(2, i)), "names": [f"n{i}", b"raw"], "none": None} for i in (1, 2)
    ]
    (batch,) = DataLoader(samples, 2, **any_mode)
    assert (batch["at"].x.tolist(), batch["at"].y.tolist()) == ([1, 2], [[1, 1], [2, 2]])
    assert batch["names"] == [("n1", "n2"), (b"raw", b"raw")]
    assert batch["none"] == [None, None]


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ([{"x": np.zeros(2)}, {"x": np.zeros(3)}], r"sample\['x'\].*\(2,\).*\(3,\)"),
        ([[1], [1, 2]], "lengths differ"),
        ([{"a": 1}, {"b": 1}], "keys differ"),
    ],
)
def test_ragged_samples_name_the_field(samples, message):
    with pytest.raises(ValueError, match=message):
        default_collate(samples)


def test_huge_orders_and_replies_do_not_deadlock():
    loader = DataLoader(range(900_000), 300_000, shuffle=True, num_workers=1, collate_fn=list)
    assert sum(map(len, loader)) == 900_000
