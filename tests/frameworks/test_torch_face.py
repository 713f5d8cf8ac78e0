"""What the PyTorch face adds to PyTorch's loader, and how tensors travel."""

import gc
import io
import itertools
import json
import multiprocessing
import os
import random
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loaderguard import loader as ours

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


def is_in_a_slot(tensor):
    maps = Path("/proc/self/maps").read_text().splitlines()
    return any(line.startswith(f"{tensor.data_ptr():x}-") and "loader-" in line for line in maps)


def raw(torch, tensor):
    return tensor.contiguous().view(torch.uint8).numpy().tobytes()


def test_every_dtype_arrives_in_shared_memory(torch, face):
    dtypes = {each for each in vars(torch).values() if isinstance(each, torch.dtype)}
    stackable = sorted(
        (each for each in dtypes if "qint" not in str(each) and "quint" not in str(each)), key=str
    )
    noise = torch.randint(2, (2, 1 << 15), dtype=torch.uint8)
    samples = [noise.view(dtype) for dtype in stackable]
    loader = face.DataLoader(samples, None, num_workers=1)
    for sent, received in zip(samples, loader, strict=True):
        assert (received.dtype, received.shape) == (sent.dtype, sent.shape)
        assert raw(torch, received) == raw(torch, sent)
        assert is_in_a_slot(received)
    assert torch.bfloat16 in stackable


@pytest.mark.parametrize("style", ["default", "wrapped", "own table", "stack"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "bool"])
def test_kept_batches_of_any_collate_fn_cost_no_descriptor(torch, face, style, dtype):
    from torch.utils.data._utils.collate import collate, collate_tensor_fn

    collate_fn = {
        "default": None,
        "wrapped": lambda samples: face.default_collate(samples),
        "own table": lambda batch: collate(batch, collate_fn_map={torch.Tensor: collate_tensor_fn}),
        "stack": torch.stack,
    }[style]
    samples = (torch.rand(60, 1 << 14) - 0.5).relu().to(getattr(torch, dtype))
    gc.collect()
    before = len(os.listdir("/proc/self/fd"))
    kept = list(face.DataLoader(samples, 2, num_workers=2, collate_fn=collate_fn))
    assert len(os.listdir("/proc/self/fd")) == before
    assert all(map(is_in_a_slot, kept))
    assert torch.cat(kept).equal(samples)


def test_a_batch_that_the_collate_fn_keeps_is_not_overwritten(torch, face):
    earlier = []

    def with_the_first(samples):
        earlier.append(face.default_collate(samples))
        del earlier[1:-1]
        return earlier[-1], float(earlier[0].mean())

    samples = torch.arange(30.0)[:, None].expand(30, 1 << 14)
    loader = face.DataLoader(samples, num_workers=1, collate_fn=with_the_first)
    assert [(int(batch.mean()), first) for batch, first in loader] == [(n, 0) for n in range(30)]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_unusual_tensors_arrive_as_they_were(torch, face):
    global Labelled

    class Labelled(torch.Tensor):
        __qualname__ = "Labelled"

    image = torch.rand(2, 3, 80, 80)
    labelled = image[0, 0].as_subclass(Labelled)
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
    (batch,) = face.DataLoader([samples], None, num_workers=1)
    for name, sent in samples.items():
        traits = [(type(t), t.dtype, t.layout, t.requires_grad) for t in (sent, batch[name])]
        assert traits[0] == traits[1], name
        assert batch[name].to_dense().equal(sent.to_dense()), name
    assert batch["channels last"].is_contiguous(memory_format=torch.channels_last)
    assert batch["subclass"].label == "kept"
    assert batch["subclass"].untyped_storage().nbytes() == labelled.nbytes
    assert batch["gaps"].mul_(2).detach_().sum() > 0


@pytest.mark.parametrize("numpy_loader", [False, True])
def test_a_view_carries_only_its_own_values(torch, face, numpy_loader):
    module, table = ours if numpy_loader else face, torch.rand(1000, 1000)
    rows = next(iter(module.DataLoader(table, 16, num_workers=1, collate_fn=list)))
    assert torch.stack(rows).equal(table[:16])
    assert sum(row.untyped_storage().nbytes() for row in rows) == table[:16].nbytes


def test_samples_of_unequal_size_get_pytorchs_message(torch, face):
    with pytest.raises(RuntimeError, match="stack expects each tensor to be equal size"):
        list(face.DataLoader([torch.ones(9000), torch.ones(9001)], 2, num_workers=1))


@pytest.mark.sampled(one_in=2)
@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_other_start_methods(torch, face, method):
    dataset = face.TensorDataset(torch.rand(4, 9000))
    loader = face.DataLoader(dataset, 2, num_workers=1, multiprocessing_context=method)
    assert torch.cat([batch for (batch,) in loader]).equal(dataset.tensors[0])


def test_it_is_pytorchs_loader_and_reads_its_attributes_at_each_epoch(torch, face):
    loader = face.DataLoader(range(2), 2)
    assert isinstance(loader, torch.utils.data.DataLoader)
    loader.num_workers, loader.collate_fn = 1, lambda _: face.get_worker_info().num_workers
    assert list(loader) == [1]
    with pytest.raises(ValueError, match="should not be set after"):
        loader.batch_size = 1


def test_a_subclass_may_replace_the_batch_sampler(face):
    class Endless(face.DataLoader):
        def __init__(self):
            super().__init__(range(4), 2, num_workers=1)
            object.__setattr__(self, "batch_sampler", itertools.cycle(self.batch_sampler))

    assert [batch[0] for batch in itertools.islice(Endless(), 5)] == [0, 2, 0, 2, 0]


def test_indices_that_are_tensors_travel_without_the_whole_order(torch, face):
    def storage_bytes(indices):
        return [index.untyped_storage().nbytes() for index in indices]

    class Echo:
        def __getitem__(self, index):
            return index

    loader = face.DataLoader(
        Echo(), 2, sampler=torch.randperm(1000), num_workers=1, collate_fn=storage_bytes
    )
    assert next(iter(loader)) == [8, 8]


def test_a_sampler_with_a_state_dict_of_another_protocol(face):
    class Counted(list):
        def state_dict(self, samples_taken):
            return {"taken": samples_taken}

    assert list(face.DataLoader(range(3), None, sampler=Counted([2, 0]))) == [2, 0]


def test_close_stops_a_stuck_worker(face):
    gc.collect()
    never = multiprocessing.Event()
    with face.DataLoader(range(9), num_workers=2, collate_fn=lambda _: never.wait()) as loader:
        iterator = iter(loader)
    assert not multiprocessing.active_children()
    with pytest.raises(RuntimeError, match="closed"):
        next(iterator)


def test_pin_memory_warns_without_an_accelerator_and_pins_with_one(torch, face):
    loader = face.DataLoader(torch.rand(2, 9000), num_workers=1, pin_memory=True)
    if torch.accelerator.is_available():
        assert all(batch.is_pinned() for batch in loader)
    else:
        with pytest.warns(UserWarning, match="no accelerator"):
            assert len(list(loader)) == 2


def build(torch, face, kind, seed, **options):
    def noisy(index):
        draws = random.random(), np.random.normal(), float(torch.rand(()))
        return torch.tensor([index, *draws] if face.get_worker_info() else [index])

    class Noisy:
        def __len__(self):
            return 7

        def __getitem__(self, index):
            return noisy(index)

    class Stream(face.IterableDataset):
        def __iter__(self):
            info = face.get_worker_info()
            return map(noisy, random.sample(range(99), 5 - 4 * info.id) if info else range(5))

    def collate(samples):
        return noisy(0).tolist(), [sample.tolist() for sample in samples]

    generator = torch.Generator().manual_seed(seed)
    order = {
        "global": {"shuffle": True},
        "generator": {"shuffle": True, "generator": generator},
        "sampler": {"sampler": face.RandomSampler(range(7), True, 7, generator)},
    }.get(kind, {})
    dataset = Stream() if kind == "stream" else Noisy()
    return face.DataLoader(dataset, 2, collate_fn=collate, **order, **options)


@settings(max_examples=80)
@given(
    st.sampled_from(["global", "generator", "sampler", "stream"]),
    st.sampled_from([(0, False), (2, False), (2, True)]),
    st.lists(st.sampled_from([1, 9]), max_size=2),
    st.sampled_from([0, 1, 2, 3, 4, 9]),
)
def test_resume_repeats_the_order_and_the_workers_draws(torch, face, kind, workers, earlier, taken):
    options = {"num_workers": workers[0], "persistent_workers": workers[1]}
    original, resumed = (build(torch, face, kind, seed, **options) for seed in (1, 2))
    for batches in earlier:
        list(itertools.islice(original, batches))
    iterator = iter(original)
    list(itertools.islice(iterator, taken))
    state, programs_own = json.loads(json.dumps(original.state_dict())), torch.get_rng_state()
    expected = [list(iterator) or list(original), list(original)]
    resumed.load_state_dict(state)
    torch.set_rng_state(programs_own)
    assert [list(resumed), list(resumed)] == expected


def test_the_rest_of_an_epoch_needs_no_global_state_and_disturbs_none(torch, face):
    original = face.DataLoader(range(40), 4, shuffle=True, num_workers=2)
    iterator, file = iter(original), io.BytesIO()
    next(iterator)
    torch.save(original.state_dict(), file)
    file.seek(0)
    before = torch.manual_seed(99).get_state()
    middle, last = (face.DataLoader(range(40), 4, shuffle=True, num_workers=n) for n in (0, 1))
    middle.load_state_dict(torch.load(file, weights_only=True))
    assert next(iter(middle)).equal(next(iterator))
    last.load_state_dict(middle.state_dict())
    assert torch.cat(list(last)).equal(torch.cat(list(iterator)))
    assert torch.get_rng_state().equal(before)


@pytest.mark.parametrize(
    "damage",
    [
        lambda state: state.pop("draws"),
        lambda state: state["draws"]["before_first_index"]["torch"].update(hex="00"),
        lambda state: state["draws"]["before_pass"].update(loader={}),
        lambda state: state.update(ours.DataLoader(range(9), 3).state_dict()),
    ],
)
def test_state_that_does_not_fit_changes_nothing(face, damage):
    saved, loader = (face.DataLoader(range(9), 3, shuffle=True) for _ in "ab")
    next(iter(saved))
    state, before = saved.state_dict(), loader.state_dict()
    damage(state)
    with pytest.raises(ValueError, match="the state is"):
        loader.load_state_dict(state)
    assert loader.state_dict() == before
