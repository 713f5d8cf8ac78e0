import dataclasses
import itertools
import json
import multiprocessing
import random
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loaderguard.loader import (
    DataLoader,
    DistributedSampler,
    IterableDataset,
    WeightedRandomSampler,
    get_worker_info,
)

FORMAT_1 = Path(__file__).parent / "stored" / "state-format-1.json"


def lists(batches):
    return [batch.tolist() for batch in batches]


class Noisy:
    epoch = 0

    def __len__(self):
        return 11

    def __getitem__(self, index):
        return np.array([index, self.epoch, np.random.random(), random.random()])

    def set_epoch(self, epoch):
        self.epoch = epoch


class Uneven(IterableDataset):
    def __iter__(self):
        worker = getattr(get_worker_info(), "id", 0)
        return iter(range(100 * worker, 100 * worker + [9, 2, 5][worker]))


BUILDERS = {
    "shuffled": lambda **more: DataLoader(range(11), 2, shuffle=True, **more),
    "weighted": lambda **more: DataLoader(
        range(3), 2, sampler=WeightedRandomSampler([1, 2, 3], 11), **more
    ),
    "unbatched": lambda **more: DataLoader(np.arange(5), None, shuffle=True, **more),
    "stream": lambda **more: DataLoader(Uneven(), 2, **more),
}


@settings(max_examples=150)
@given(st.sampled_from(list(BUILDERS)), st.integers(0, 3), st.integers(0, 2), st.integers(0, 10))
def test_resumed_loader_goes_on_as_the_original_does(kind, workers, whole_epochs, taken):
    original, resumed = (BUILDERS[kind](num_workers=workers, worker_type="thread") for _ in "ab")
    for _ in range(whole_epochs):
        list(original)
    iterator = iter(original)
    saw_the_end = len(list(itertools.islice(iterator, taken))) < taken
    state = json.loads(json.dumps(original.state_dict()))
    resumed.load_state_dict(state)
    assert resumed.state_dict() == state
    expected = [] if saw_the_end else [lists(iterator)]
    expected += [lists(original), lists(original)]
    assert [lists(resumed) for _ in expected] == expected


@pytest.mark.parametrize("init", [None, abs])
def test_resume_repeats_the_random_draws_with_any_number_of_workers(init):
    original, resumed = (
        DataLoader(Noisy(), 2, True, num_workers=n, worker_init_fn=init) for n in (2, 3)
    )
    original.set_epoch(4)
    iterator = iter(original)
    next(iterator)
    resumed.load_state_dict(original.state_dict())
    resumed.set_epoch(4)  # as the training loop does
    assert lists(resumed) == lists(iterator)


def test_resume_out_of_order(impatient):
    gate = multiprocessing.Event()
    slow_start = {
        "collate_fn": lambda batch: (batch[0] or gate.wait()) and batch,
        "multiprocessing_context": "fork",
    }
    loader = DataLoader(range(10), num_workers=2, in_order=False, **slow_start)
    early = list(itertools.islice(loader, 4))
    resumed = DataLoader(range(10))
    resumed.load_state_dict(loader.state_dict())
    assert sorted(early + lists(resumed)) == [[n] for n in range(10)]


def test_distributed_sampler_resumes_in_its_epoch():
    original, resumed = (
        DataLoader(range(20), sampler=DistributedSampler(range(20), 2, 1)) for _ in "ab"
    )
    first = lists(original)
    original.sampler.set_epoch(3)
    iterator = iter(original)
    taken = lists([next(iterator)])
    resumed.load_state_dict(original.state_dict())
    rest = lists(iterator)
    assert lists(resumed) == rest
    assert taken + rest != first


@pytest.mark.parametrize("order", [range(9), np.arange(9)])
def test_sampler_that_cannot_repeat_itself_is_refused(order):
    original, resumed = (
        DataLoader(range(9), 3, sampler=order),
        DataLoader(range(9), 3, sampler=order[::-1]),
    )
    next(iter(original))
    resumed.load_state_dict(original.state_dict())
    with pytest.raises(ValueError, match="cannot resume"):
        iter(resumed)


@dataclasses.dataclass
class Record:
    path: Path
    tags: set


SAMPLES = {
    "number": float,
    "text": lambda value: "x" * 1000 + str(value) * 100,
    "array": lambda value: np.full((3, 64, 64), value),
    "objects": lambda value: np.array([str(value), object()], object),
    "nested": lambda value: {"a": (None, [0] * 50 + [value] * 50), "b": object()},
    "mixed": lambda value: value if value % 2 else [value],
    "record": lambda value: Record(Path(str(value)), {"a", "b"}),
}


class Listed(IterableDataset):
    def __init__(self, values, make=int):
        self.values, self.make = values, make

    def __iter__(self):
        return map(self.make, self.values)


@pytest.mark.parametrize("kind", SAMPLES)
def test_a_stream_with_one_other_sample_is_refused(kind):
    original, same, other = (
        DataLoader(Listed([0, middle, *range(2, 9)], SAMPLES[kind]), 3, collate_fn=len)
        for middle in (1, 1, 9)
    )
    list(itertools.islice(original, 2))
    for loader in (same, other):
        loader.load_state_dict(json.loads(json.dumps(original.state_dict())))
    assert list(same) == [3]
    with pytest.raises(ValueError, match="the stream gives other samples"):
        list(other)


@pytest.mark.parametrize("values", [range(8, -1, -1), range(2)], ids=["reordered", "shorter"])
def test_a_changed_stream_is_refused_in_every_mode(any_mode, values):
    original, resumed = (DataLoader(Listed(v), 3, **any_mode) for v in (range(9), values))
    list(itertools.islice(original, 2))
    resumed.load_state_dict(original.state_dict())
    with pytest.raises(ValueError, match="the stream gives other samples"):
        next(iter(resumed))


def test_a_later_epoch_on_the_sampler_ends_the_loaded_one():
    original, resumed = (
        DataLoader(range(8), 2, sampler=DistributedSampler(range(8), 1, 0)) for _ in "ab"
    )
    next(iter(original))
    resumed.load_state_dict(original.state_dict())
    for loader in (original, resumed):
        loader.sampler.set_epoch(1)
    assert lists(resumed) == lists(original)


@pytest.mark.parametrize("order", [[0, 1, 2, 5, 4, 3], [0, 1]], ids=["reordered", "shorter"])
def test_sampler_that_differs_only_after_its_first_batch_is_refused(any_mode, order):
    original, resumed = (
        DataLoader(range(6), 2, sampler=sampler, **any_mode) for sampler in (range(6), order)
    )
    list(itertools.islice(original, 2))
    resumed.load_state_dict(original.state_dict())
    with pytest.raises(ValueError, match="the sampler gives another order"):
        next(iter(resumed))


def test_stored_format_1_still_resumes():
    loader = DataLoader(range(10), 4)
    loader.load_state_dict(json.loads(FORMAT_1.read_text()))
    assert lists(loader) == [[4, 5, 6, 7], [8, 9]]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda state: state.update(format=2), "format 2"),
        (
            lambda state: state["layout"].update({"dataset size": 11}),
            "dataset size 11, and this loader has 10",
        ),
        (lambda state: state["layout"].update(batch_size=5), "batch_size"),
        (lambda state: state["position"].update(taken=-1), "damaged"),
        (lambda state: state["position"].update(orders=[]), "other samplers"),
        (lambda state: state["position"].update(checkpoints=[[1]]), "damaged"),
        (lambda state: state.clear(), "damaged"),
    ],
)
def test_state_that_does_not_fit_changes_nothing(damage, message):
    loader, state = DataLoader(range(10), 4), json.loads(FORMAT_1.read_text())
    before = loader.state_dict()
    damage(state)
    with pytest.raises(ValueError, match=message):
        loader.load_state_dict(state)
    assert loader.state_dict() == before
    assert len(lists(loader)) == 3


@pytest.mark.sampled(one_in=5)
@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.slow
def test_random_streams_differ_by_worker_and_epoch_and_repeat_for_a_seed(persistent, start_method):
    def draws(seed):
        loader = DataLoader(
            Noisy(),
            seed=seed,
            num_workers=2,
            persistent_workers=persistent,
            multiprocessing_context=start_method,
        )
        return np.concatenate([*loader, *loader])[:, 2:].ravel().tolist()

    first = draws(1)
    assert len(set(first)) == 44
    assert first == draws(1) != draws(2)


def test_what_worker_init_fn_seeds_is_left_alone():
    loader = DataLoader(
        Noisy(),
        11,
        num_workers=1,
        worker_init_fn=np.random.seed,
        persistent_workers=True,
        multiprocessing_context="fork",
    )
    assert (
        np.concatenate([*loader, *loader])[:, 2].tolist()
        == np.random.RandomState(0).random(22).tolist()
    )


@pytest.mark.parametrize("through", ["loader", "dataset"])
def test_set_epoch_reaches_persistent_workers(through, background):
    loader = DataLoader(Noisy(), 3, persistent_workers=True, **background)
    for epoch in (0, 5, 2):
        (loader if through == "loader" else loader.dataset).set_epoch(epoch)
        assert set(np.concatenate(list(loader))[:, 1]) == {epoch}
