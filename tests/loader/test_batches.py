import collections
import copy
import pickle
import types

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


@pytest.mark.parametrize(
    "samples",
    [
        [1, 2**63 + 1],
        [0.5, 2**53 + 1],
        [np.array([2**60 + 1]), np.array([0.5], "float32")],
        [np.uint64(2**63 + 1), np.int8(-1)],
        [1, "n/a"],
        [1, None],
        [np.zeros(1), np.array(["a"])],
        [np.array([b"a"]), np.array(["a"])],
        [np.timedelta64(1, "s"), 1],
        [np.zeros(9000), np.full(9000, 2**60 + 1)],
        [("a", "b"), "ab"],
        [["x"], {"x": 1}],
    ],
    ids=lambda samples: " ".join(type(each).__name__ for each in samples),
)
def test_collation_that_would_change_a_value_is_an_error(samples):
    with pytest.raises(ValueError, match=r"sample\['x'\]: the (types|structures) differ"):
        list(DataLoader([{"x": each} for each in samples], 2))


@pytest.mark.parametrize(
    "samples", [[1, 2.5], [2**60, 0.5], [True, 2], [2**63, 2**63 + 1], [2**70, 2**71], [1j, 2]]
)
def test_numbers_that_fit_one_type_keep_their_values(samples):
    assert default_collate(samples).tolist() == samples


@pytest.mark.parametrize("size", [2, 9000])
@pytest.mark.parametrize("workers", [0, 1])
def test_a_mask_survives_in_any_position(size, workers):
    values = np.arange(float(size))
    samples = [values, np.ma.masked_less(values, 1), np.ma.masked_less(values, 2), values]
    batches = list(DataLoader(samples, 2, num_workers=workers))
    assert [batch.mask.sum(axis=1).tolist() for batch in batches] == [[0, 1], [2, 0]]
    assert all((batch.data == values).all() for batch in batches)


class Tagged(dict):
    def __init__(self, tag=None, **fields):
        super().__init__(**fields)
        self.tag = tag


class Attributes(dict):
    def __init__(self, **fields):
        super().__init__(**fields)
        self.__dict__ = self


class Frozen(collections.abc.Mapping):
    def __init__(self, name=None, **fields):
        self.fields = fields

    def __getitem__(self, key):
        return self.fields[key]

    def __iter__(self):
        return iter(self.fields)

    def __len__(self):
        return len(self.fields)


@pytest.mark.parametrize(
    ("make", "kind"),
    [
        (lambda x: Tagged("kept", x=x), Tagged),
        (lambda x: Attributes(x=x), Attributes),
        (lambda x: collections.defaultdict(list, x=x), collections.defaultdict),
        (lambda x: collections.Counter(x=x), collections.Counter),
        (lambda x: collections.UserDict(x=x), collections.UserDict),
        (lambda x: types.MappingProxyType({"x": x}), types.MappingProxyType),
        (lambda x: Frozen(x=x), dict),
    ],
)
def test_a_mapping_keeps_its_items_and_attributes(make, kind):
    samples = [make(1), make(2)]
    batch = default_collate(samples)
    assert (type(batch), batch["x"].tolist(), samples[0]["x"]) == (kind, [1, 2], 1)
    assert getattr(batch, "tag", "kept") == "kept"
    assert getattr(batch, "x", batch["x"]) is batch["x"]


@pytest.mark.parametrize("clone", [copy.copy, lambda each: pickle.loads(pickle.dumps(each))])
def test_a_copy_has_the_order_but_not_the_workers(clone, background):
    loader = DataLoader(range(9), 3, shuffle=True, persistent_workers=True, **background)
    unused = clone(loader)
    iterator = iter(loader)
    first = next(iterator).tolist()
    with clone(loader) as used:
        second_epoch = lists(used)
    assert [first, *lists(iterator)] == lists(unused)
    assert lists(loader) == second_epoch
