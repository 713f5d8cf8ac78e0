import os
import resource
import sys

import numpy as np
import pytest

from loaderguard.loader import DataLoader, default_collate, shared_transport

FORK = {"num_workers": 2, "multiprocessing_context": "fork"}


class Images:
    def __init__(self, length):
        self.length = length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return {"image": np.full((3, 64, 64), index, "float32"), "label": index}


def is_whole(batch):
    return (batch["image"] == batch["label"][:, None, None, None]).all()


def descriptors():
    return len(os.listdir("/proc/self/fd"))


@pytest.mark.parametrize(
    "collate_fn", [None, lambda samples: default_collate(samples)], ids=["direct", "copied"]
)
def test_kept_batches_are_never_overwritten_and_cost_no_descriptor(collate_fn, mapped_slots):
    before = descriptors(), mapped_slots()
    kept = [
        batch
        for n, batch in enumerate(DataLoader(Images(401), 2, collate_fn=collate_fn, **FORK))
        if n % 2 == 0
    ]
    assert all(map(is_whole, kept))
    assert (descriptors(), mapped_slots()) == (before[0], before[1] + len(kept))
    assert all(
        batch["image"].flags.writeable and batch["image"].flags.c_contiguous for batch in kept
    )
    del kept
    assert mapped_slots() == before[1]


def test_dropping_a_batch_runs_no_python_code_that_ctrl_c_could_cut_short(mapped_slots):
    before, calls = mapped_slots(), []
    (batch,) = DataLoader(Images(2), 2, **FORK)
    assert mapped_slots() == before + 1
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code))
    del batch
    sys.setprofile(None)
    assert (calls, mapped_slots()) == ([], before)


def test_a_mere_view_keeps_its_slot(start_method):
    loader = DataLoader(Images(60), 2, num_workers=1, multiprocessing_context=start_method)
    assert [view.item() for view in [batch["image"][0, 0, 0, :1] for batch in loader]] == list(
        range(0, 60, 2)
    )


def test_slots_are_reused_also_over_broken_epochs(mapped_slots):
    before = mapped_slots()
    with DataLoader(Images(40), 2, persistent_workers=True, **FORK) as loader:
        for _ in range(100):
            assert is_whole(next(iter(loader)))
        assert all(map(is_whole, loader))
        assert 0 < mapped_slots() - before <= 20
    assert mapped_slots() == before


def test_past_a_limit_kept_batches_are_copies(monkeypatch, mapped_slots):
    monkeypatch.setattr(shared_transport, "_MAX_HELD", 5)
    before = mapped_slots()
    kept = list(DataLoader(Images(100), **FORK))
    assert all(map(is_whole, kept))
    assert mapped_slots() - before <= 5


def test_batch_that_a_forked_child_still_uses_is_not_reused():
    iterator = iter(DataLoader(Images(60), **FORK))
    batch, (gate, opener) = next(iterator), os.pipe()
    if (child := os.fork()) == 0:
        os.read(gate, 1)
        os._exit(0 if is_whole(batch) else 1)
    del batch
    assert all(map(is_whole, iterator))
    os.write(opener, b"x")
    assert os.waitpid(child, 0)[1] == 0
    os.close(gate)
    os.close(opener)


def test_a_kept_batch_is_private_on_both_sides_of_a_fork():
    kept = list(DataLoader(Images(4), 2, **FORK))
    kept[0]["image"] += 1

    def halve(batch):
        batch["image"] /= 2
        return batch["image"].max()

    with DataLoader(kept, None, collate_fn=halve, persistent_workers=True, **FORK) as later:
        assert list(later) == [1, 1.5]
        assert [batch["image"].max() for batch in kept] == [2, 3]
        kept[0]["image"][:] = 100
        assert list(later) == [0.5, 0.75]


def test_without_shared_memory_batches_take_the_slower_path(mapped_slots):
    def deny(worker):
        resource.setrlimit(resource.RLIMIT_FSIZE, (1, 1))

    before = mapped_slots()
    kept = list(DataLoader(Images(20), 2, worker_init_fn=deny, **FORK))
    assert all(map(is_whole, kept))
    assert mapped_slots() == before


def test_leaves_of_every_sort_and_size_arrive_as_they_were():
    wide = np.arange(40_000.0).reshape(200, 200)
    samples = [
        [wide.T, wide[::2], wide, wide, "x" * 100_000 * n, np.zeros(20_000 * n), np.array([None])]
        for n in range(9)
    ]
    for sent, received in zip(samples, DataLoader(samples, None, **FORK), strict=True):
        assert all(np.array_equal(a, b) for a, b in zip(sent, received, strict=True))


def test_a_flat_batch_keeps_its_form_and_its_repeats():
    scalar = np.array(2.5)
    samples = [scalar, [], {"x": scalar}, {1: scalar}, [scalar, scalar]]
    received = list(DataLoader(samples, None, collate_fn=lambda sample: sample, **FORK))
    assert repr(received) == repr(samples)
    assert received[-1][0] is received[-1][1]


@pytest.mark.parametrize("size", [8, 80_000])
def test_read_only_arrays_arrive_writable(size):
    frozen = np.frombuffer(bytes(size), "u1")
    samples = [frozen, frozen.reshape(2, -1).T, frozen[::2], frozen.view("M8[s]")]
    for sent, received in zip(samples, DataLoader(samples, None, **FORK), strict=True):
        assert np.array_equal(sent, received)
        assert received.flags.writeable


@pytest.mark.parametrize("workers", [0, 1])
def test_large_arrays_that_differ(workers):
    mixed = [np.zeros(9000, "int32"), np.full(9000, 0.5)]
    assert np.array_equal(next(iter(DataLoader(mixed, 2, num_workers=workers))), np.stack(mixed))
    with pytest.raises(ValueError, match=r"sample\[0\].*\(9000,\).*\(9001,\)"):
        list(DataLoader([(np.zeros(9000),), (np.zeros(9001),)], 2, num_workers=workers))
