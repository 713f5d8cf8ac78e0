"""The reference loader and its PyTorch-compatible class give the batches that PyTorch's gives."""

import collections
import random
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loaderguard import loader as ours

Pair = collections.namedtuple("Pair", "left right")
pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


LEAVES = {
    "int": int,
    "float": lambda i: i / 2,
    "bool": lambda i: i % 2 == 0,
    "str": str,
    "bytes": lambda i: bytes(i % 3),
    "scalar": np.float32,
    "row": lambda i: np.full(3, i, "int16"),
    "image": lambda i: np.full((3, 40, 40), i, "float32").transpose(1, 2, 0),
}
SHAPES = st.recursive(
    st.sampled_from(list(LEAVES)),
    lambda inner: st.one_of(
        st.lists(inner, min_size=1, max_size=3),
        st.tuples(inner, inner),
        st.builds(Pair, inner, inner),
        st.dictionaries(st.sampled_from("abc"), inner, min_size=1),
        st.dictionaries(st.sampled_from("abc"), inner, min_size=1).map(collections.OrderedDict),
    ),
    max_leaves=4,
)


def sample(shape, i):
    if isinstance(shape, str):
        return LEAVES[shape](i)
    if isinstance(shape, dict):
        return type(shape)({key: sample(part, i) for key, part in shape.items()})
    parts = [sample(part, i) for part in shape]
    return Pair(*parts) if isinstance(shape, Pair) else type(shape)(parts)


def plain(batch, array_types=False):
    """Comparable, with the types of containers and the dtypes of arrays."""
    if hasattr(batch, "__array__"):
        array = np.asarray(batch)
        return array_types and type(batch), array.dtype, array.shape, array.tobytes()
    if isinstance(batch, dict):
        return type(batch), [(key, plain(part, array_types)) for key, part in batch.items()]
    if isinstance(batch, list | tuple):
        return type(batch), [plain(part, array_types) for part in batch]
    return batch


class Bulk(list):
    def __getitems__(self, indices):
        return [self[i] for i in reversed(indices)]


@st.composite
def arguments(draw, length, is_stream):
    drawn = {
        "batch_size": draw(st.sampled_from([2, 1, 3, 5, None])),
        "num_workers": draw(st.integers(0, 3)),
    }
    if drawn["batch_size"]:
        drawn["drop_last"] = draw(st.booleans())
        drawn["collate_fn"] = draw(st.sampled_from([None, None, None, list]))
    if drawn["num_workers"]:
        drawn["prefetch_factor"] = draw(st.sampled_from([None, 1, 3]))
        drawn["persistent_workers"] = draw(st.booleans())
    if length and not is_stream:
        indices = st.lists(st.integers(0, length - 1), min_size=1, max_size=9)
        match draw(st.sampled_from(["none", "sampler", "batch_sampler"])):
            case "sampler":
                drawn["sampler"] = draw(indices)
            case "batch_sampler":
                drawn |= {
                    "batch_sampler": draw(st.lists(indices, max_size=4)),
                    "batch_size": 1,
                    "drop_last": False,
                }
    return drawn


@settings(max_examples=200)
@given(SHAPES, st.integers(0, 13), st.sampled_from(["map", "bulk", "stream"]), st.data())
def test_same_arguments_give_the_same_batches(torch, compatible, shape, length, kind, data):
    samples = [sample(shape, i) for i in range(length)]
    drawn = data.draw(arguments(length, kind == "stream"))

    class Stream(torch.utils.data.IterableDataset):
        def __len__(self):
            return length

        def __iter__(self):
            info = torch.utils.data.get_worker_info()
            return iter(samples[info.id**2 :: info.num_workers + info.id] if info else samples)

    dataset = {"map": samples, "bulk": Bulk(samples), "stream": Stream()}[kind]
    stock, arrays, tensors = (
        module.DataLoader(dataset, **drawn) for module in (torch.utils.data, ours, compatible)
    )
    for _ in range(2):
        expected = list(stock)
        assert plain(list(arrays)) == plain(expected)
        assert plain(list(tensors), array_types=True) == plain(expected, array_types=True)
    assert len(arrays) == len(tensors) == len(stock)


class EagerSampler:
    """It draws when a pass is opened, so it shows how often a loader opens one."""

    def __iter__(self):
        return iter(np.random.permutation(9).tolist())


ORDERS = {
    "in order": lambda data, g: {},
    "shuffle": lambda data, g: {"shuffle": True},
    "replacement": lambda data, g: {"sampler": data.RandomSampler(range(9), True, 40, g)},
    "weighted": lambda data, g: {"sampler": data.WeightedRandomSampler(range(9), 7, generator=g)},
    "subset": lambda data, g: {"sampler": data.SubsetRandomSampler([1, 4, 6, 7])},
    "eager": lambda data, g: {"sampler": EagerSampler()},
}


@settings(max_examples=60)
@given(
    st.sampled_from([*ORDERS, "stream", "pipe"]),
    st.sampled_from([2, None]),
    st.sampled_from([(0, False), (1, False), (2, False), (2, True)]),
    st.booleans(),
    st.booleans(),
)
def test_class_makes_every_draw_that_pytorch_makes(
    torch, compatible, order, batch_size, workers, has_generator, has_init
):
    data = torch.utils.data

    def noisy(index):
        seed = getattr(data.get_worker_info(), "seed", 0)
        return index, seed, random.random(), np.random.normal(), float(torch.rand(()))

    class Noisy:
        def __len__(self):
            return 9

        def __getitem__(self, index):
            return noisy(index)

    class Stream(data.IterableDataset):
        def __iter__(self):
            yield from map(noisy, range(random.randrange(3, 6)))
            noisy(0)

    def run(module):
        random.seed(1), np.random.seed(2), torch.manual_seed(3)
        generator = torch.Generator().manual_seed(4) if has_generator else None
        pipe = data.datapipes.iter.IterableWrapper(range(9)).shuffle().sharding_filter()
        first, second = (
            module.DataLoader(
                {"stream": Stream(), "pipe": pipe}.get(order, Noisy()),
                batch_size,
                num_workers=workers[0],
                persistent_workers=workers[1],
                generator=generator,
                worker_init_fn=np.random.seed if has_init else None,
                **ORDERS.get(order, ORDERS["in order"])(data, generator),
            )
            for _ in "ab"
        )
        epochs = [list(first), list(first)]
        if order != "pipe":  # A DataPipe allows one iterator at a time.
            epochs.append([list(each) for each in [iter(first), iter(second)]])
        return plain(epochs), noisy(0)

    assert run(compatible) == run(data)


@given(st.integers(1, 20), st.integers(1, 6), st.booleans())
def test_same_shares_for_each_rank(torch, length, ranks, drop_last):
    for rank in range(ranks):
        given_arguments = range(length), ranks, rank, False, 0, drop_last
        assert list(ours.DistributedSampler(*given_arguments)) == list(
            torch.utils.data.DistributedSampler(*given_arguments)
        )


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("width", [4, 100_000])
def test_from_numpy_takes_a_batch_without_a_copy(torch, width):
    batches = list(ours.DataLoader(np.ones((4, width), "float32"), 2, num_workers=1))
    assert [torch.from_numpy(batch).data_ptr() for batch in batches] == [
        batch.ctypes.data for batch in batches
    ]


def test_dataset_may_use_torch_in_forked_workers(torch):
    def draw(samples):
        return int((torch.ones(3, 224, 224) * 2).sum()), int(torch.randint(2**31, ()))

    draw([])  # starts the thread pool that a fork does not copy
    loader = ours.DataLoader(
        range(4), num_workers=2, collate_fn=draw, multiprocessing_context="fork"
    )
    assert len({*loader, *loader}) == 8


def test_example_trains_a_model(torch, request):
    done = subprocess.run(
        [sys.executable, request.config.rootpath / "examples/train.py"],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert float(done.stdout.split()[-1]) > 0.9
