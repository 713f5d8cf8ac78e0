"""What the PyTorch-compatible class adds to PyTorch's loader, and how tensors travel."""

import collections
import copy
import itertools
import multiprocessing
import os
import pickle
from pathlib import Path

import numpy as np
import pytest

from loaderguard import loader as ours

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


def is_in_a_slot(tensor):
    maps = Path("/proc/self/maps").read_text().splitlines()
    return any(line.startswith(f"{tensor.data_ptr():x}-") and "loader-" in line for line in maps)


def raw(torch, tensor):
    return tensor.contiguous().view(torch.uint8).numpy().tobytes()


def test_every_dtype_arrives_in_shared_memory(torch, compatible):
    dtypes = {each for each in vars(torch).values() if isinstance(each, torch.dtype)}
    stackable = sorted(
        (each for each in dtypes if "qint" not in str(each) and "quint" not in str(each)), key=str
    )
    noise = torch.randint(2, (2, 1 << 15), dtype=torch.uint8)
    samples = [noise.view(dtype) for dtype in stackable]
    loader = compatible.DataLoader(samples, None, num_workers=1)
    for sent, received in zip(samples, loader, strict=True):
        assert (received.dtype, received.shape) == (sent.dtype, sent.shape)
        assert raw(torch, received) == raw(torch, sent)
        assert is_in_a_slot(received)
    assert torch.bfloat16 in stackable


@pytest.mark.parametrize("style", ["default", "wrapped", "own table", "stack"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "bool"])
@pytest.mark.usefixtures("exact_counts")
def test_kept_batches_of_any_collate_fn_cost_no_descriptor(torch, compatible, style, dtype):
    from torch.utils.data._utils.collate import collate, collate_tensor_fn

    collate_fn = {
        "default": None,
        "wrapped": lambda samples: compatible.default_collate(samples),
        "own table": lambda batch: collate(batch, collate_fn_map={torch.Tensor: collate_tensor_fn}),
        "stack": torch.stack,
    }[style]
    samples = (torch.rand(60, 1 << 14) - 0.5).relu().to(getattr(torch, dtype))
    before = len(os.listdir("/proc/self/fd"))
    kept = list(compatible.DataLoader(samples, 2, num_workers=2, collate_fn=collate_fn))
    assert len(os.listdir("/proc/self/fd")) == before
    assert all(map(is_in_a_slot, kept))
    assert torch.cat(kept).equal(samples)


def test_a_batch_that_the_collate_fn_keeps_is_not_overwritten(torch, compatible):
    earlier = []

    def with_the_first(samples):
        earlier.append(compatible.default_collate(samples))
        del earlier[1:-1]
        return earlier[-1], float(earlier[0].mean())

    samples = torch.arange(30.0)[:, None].expand(30, 1 << 14)
    loader = compatible.DataLoader(samples, num_workers=1, collate_fn=with_the_first)
    assert [(int(batch.mean()), first) for batch, first in loader] == [(n, 0) for n in range(30)]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_unusual_tensors_arrive_as_they_were(torch, compatible):
    global Labelled

    class Labelled(torch.Tensor):
        __qualname__ = "Labelled"

    image = torch.rand(2, 3, 80, 80)
    labelled = torch.rand(9, 80, 80)[0].as_subclass(Labelled)
    labelled.label = "kept"
    samples = {
        "channels last": image.to(memory_format=torch.channels_last),
        "gaps": image[:, ::2],
        "expanded": image[:1].expand(4, 3, 80, 80),
        "conjugate": torch.rand(3, dtype=torch.cfloat).conj(),
        "negated": torch.rand(1, dtype=torch.cfloat).conj().imag,
        "empty": torch.empty(0, 3),
        "scalar": torch.tensor(1.5),
        "gradient": torch.rand(3, requires_grad=True),
        "parameter": torch.nn.Parameter(torch.rand(3)),
        "sparse": torch.eye(3).to_sparse(),
        "quantized": torch.quantize_per_tensor(image, 0.1, 0, torch.quint8)[0, 0],
        "subclass": labelled,
    }
    (batch,) = compatible.DataLoader([samples], None, num_workers=1)
    for name, sent in samples.items():
        traits = [(type(t), t.dtype, t.layout, t.requires_grad) for t in (sent, batch[name])]
        assert traits[0] == traits[1], name
        assert batch[name].to_dense().equal(sent.to_dense()), name
    assert batch["channels last"].is_contiguous(memory_format=torch.channels_last)
    assert batch["subclass"].label == "kept"
    assert batch["subclass"].untyped_storage().nbytes() == labelled.nbytes
    assert batch["gaps"].mul_(2).detach_().sum() > 0


@pytest.mark.parametrize("numpy_loader", [False, True])
def test_a_view_carries_only_its_own_values(torch, compatible, numpy_loader):
    module, table = ours if numpy_loader else compatible, torch.rand(1000, 1000)
    rows = next(iter(module.DataLoader(table, 16, num_workers=1, collate_fn=list)))
    assert torch.stack(rows).equal(table[:16])
    assert sum(row.untyped_storage().nbytes() for row in rows) == table[:16].nbytes


def sent(compatible, make):
    return next(iter(compatible.DataLoader([0], num_workers=1, collate_fn=lambda _: make())))


@pytest.mark.parametrize("rows", [4, 4000])
def test_views_that_overlap_still_alias_whatever_the_size_of_their_storage(torch, compatible, rows):
    table = torch.arange(rows * 100, dtype=torch.int32).reshape(rows, 100)

    def views():
        bytes_ = table[1].view(torch.uint8)[3:]
        return table[1, :-1], table[1, 1:], bytes_, table[:, 1], table[2].unfold(0, 3, 2), table[3]

    received = sent(compatible, views)
    for number in range(len(received)):
        for group in (received, views()):
            group[number][(0,) * group[number].ndim] += 1
        assert all(a.equal(b) for a, b in zip(received, views(), strict=True))
    assert [view.stride() for view in received] == [view.stride() for view in views()]


def test_expanded_tensors_and_columns_stay_small(torch, compatible):
    table = torch.rand(1000, 1000)
    views = table[0].expand(500, 1000), table[1:, 3], table[1:, 4:5].expand(999, 500)
    for view, received in zip(views, sent(compatible, lambda: views), strict=True):
        assert received.equal(view)
        assert received.untyped_storage().nbytes() <= 4000


@pytest.mark.parametrize("numpy_loader", [False, True])
def test_shared_memory_stays_shared_in_the_face_alone(torch, compatible, numpy_loader):
    table = torch.zeros(4, 2).share_memory_()
    for rows in (ours if numpy_loader else compatible).DataLoader(
        table, 2, num_workers=1, collate_fn=list
    ):
        rows[0] += 1
    assert table.sum() == (0 if numpy_loader else 4)


def test_batches_that_a_break_drops_leave_no_descriptor_in_the_worker(torch, compatible):
    table = torch.zeros(9, 2).share_memory_()
    loader = compatible.DataLoader(table, num_workers=1, collate_fn=list, persistent_workers=True)
    for _ in range(40):
        next(iter(loader))
    assert len(os.listdir(f"/proc/{loader._iterator._workers[0].pid}/fd")) < 20 + len(
        os.listdir("/proc/self/fd")
    )


def test_a_view_of_a_mapped_file_travels_alone(torch, compatible, tmp_path):
    mapped = torch.from_file(str(tmp_path / "table"), shared=True, size=100_000).fill_(3)
    received = sent(compatible, lambda: mapped[5:8])
    assert (received.tolist(), received.untyped_storage().nbytes()) == ([3, 3, 3], 12)


@pytest.mark.parametrize("kind", ["own class", "array", "tensor"])
def test_reducers_of_forking_pickler_are_used(torch, compatible, monkeypatch, kind):
    value = {"own class": collections.UserList(), "array": np.ones(1), "tensor": torch.ones(1)}[
        kind
    ]
    reducers = multiprocessing.reduction.ForkingPickler._extra_reducers
    monkeypatch.setitem(reducers, type(value), lambda _: (str, ("reduced",)))
    assert sent(compatible, lambda: value) == "reduced"


def test_a_lazy_sign_is_kept_and_warned_of(torch, compatible):
    with pytest.warns(UserWarning, match="PyTorch's loader loses the sign"):
        assert sent(compatible, torch.tensor([1j]).conj).tolist() == [-1j]


def test_only_the_loaders_set_epoch_reaches_persistent_workers(compatible):
    class Numbered(list):
        epoch = 0

        def set_epoch(self, epoch):
            self.epoch = epoch
            self[0] = epoch

    loader = compatible.DataLoader(Numbered([0]), None, num_workers=1, persistent_workers=True)
    list(loader)
    loader.dataset.set_epoch(1)
    with pytest.warns(UserWarning, match="does not reach persistent workers"):
        assert list(loader) == [0]
    loader.set_epoch(2)
    assert list(loader) == [2]


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_has_the_position_and_none_of_the_workers(compatible, clone):
    with compatible.DataLoader(
        range(4), None, True, num_workers=1, persistent_workers=True
    ) as loader:
        iterator = iter(loader)
        next(iterator)
        twin, state = clone(loader), loader.state_dict()
        assert twin._iterator is None
        twin.close()
        assert len(list(iterator)) == 3
        assert twin.state_dict() == state


def test_samples_of_unequal_size_get_pytorchs_message(torch, compatible):
    with pytest.raises(RuntimeError, match="stack expects each tensor to be equal size"):
        list(compatible.DataLoader([torch.ones(9000), torch.ones(9001)], 2, num_workers=1))


@pytest.mark.sampled(one_in=2)
@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_other_start_methods(torch, compatible, method):
    dataset = compatible.TensorDataset(torch.rand(4, 9000))
    loader = compatible.DataLoader(dataset, 2, num_workers=1, multiprocessing_context=method)
    assert torch.cat([batch for (batch,) in loader]).equal(dataset.tensors[0])


def test_it_is_pytorchs_loader_and_reads_its_attributes_at_each_epoch(torch, compatible):
    loader = compatible.DataLoader(range(2), 2)
    assert isinstance(loader, torch.utils.data.DataLoader)
    loader.num_workers, loader.collate_fn = 1, lambda _: compatible.get_worker_info().num_workers
    assert list(loader) == [1]
    with pytest.raises(ValueError, match="should not be set after"):
        loader.batch_size = 1


def test_a_subclass_may_replace_the_batch_sampler(compatible):
    class Endless(compatible.DataLoader):
        def __init__(self):
            super().__init__(range(4), 2, num_workers=1)
            object.__setattr__(self, "batch_sampler", itertools.cycle(self.batch_sampler))

    assert [batch[0] for batch in itertools.islice(Endless(), 5)] == [0, 2, 0, 2, 0]


def test_indices_that_are_tensors_travel_without_the_whole_order(torch, compatible):
    def storage_bytes(indices):
        return [index.untyped_storage().nbytes() for index in indices]

    class Echo:
        def __getitem__(self, index):
            return index

    loader = compatible.DataLoader(
        Echo(), 2, sampler=torch.randperm(1000), num_workers=1, collate_fn=storage_bytes
    )
    assert next(iter(loader)) == [8, 8]


def test_a_sampler_with_a_state_dict_of_another_protocol(compatible):
    class Counted(list):
        def state_dict(self, samples_taken):
            return {"taken": samples_taken}

    assert list(compatible.DataLoader(range(3), None, sampler=Counted([2, 0]))) == [2, 0]


def test_close_stops_a_stuck_worker(compatible, exact_counts, monkeypatch):
    monkeypatch.setattr("loaderguard.loader.processes.ProcessPool.grace", 0)
    monkeypatch.setattr("loaderguard.loader.processes.ProcessPool.patience", 0.01)
    never = multiprocessing.Event()
    with compatible.DataLoader(
        range(9), num_workers=2, collate_fn=lambda _: never.wait()
    ) as loader:
        iterator = iter(loader)
    assert not multiprocessing.active_children()
    with pytest.raises(RuntimeError, match="closed"):
        next(iterator)


def test_pin_memory_warns_without_an_accelerator_and_pins_with_one(torch, compatible):
    loader = compatible.DataLoader(torch.rand(2, 9000), num_workers=1, pin_memory=True)
    if torch.accelerator.is_available():
        assert all(batch.is_pinned() for batch in loader)
    else:
        with pytest.warns(UserWarning, match="no accelerator"):
            assert len(list(loader)) == 2
