"""Generated programs get the same data, and have the same hooks called, under either loader.

A program is a dataset with hooks and state, a collate function, options and a list of steps. It
avoids what PyTorch itself leaves to timing: the workers of a stream have equal shares, and a
dataset hands out copies of what it goes on to edit.
"""

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

LENGTH = 12
LARGE = 9000
TRAITS = ["shuffles in set_epoch", "counts its epochs", "edits its store", "draws", "fails once"]
STEPS = ["epoch", "break", "set_epoch", "second iterator", "resize batches", "preload"]


class Hooks:
    """The methods that loaders and trainers are known to call. Each call is recorded."""

    def __init__(self, traits):
        self.traits, self.calls, self.epoch = traits, [], 0
        self.order = list(range(LENGTH))

    def set_epoch(self, epoch):
        self.calls.append("set_epoch")
        self.epoch = epoch
        if "shuffles in set_epoch" in self.traits:
            random.shuffle(self.order)

    def state_dict(self):
        self.calls.append("state_dict")

    def load_state_dict(self, state):
        self.calls.append("load_state_dict")

    def on_epoch_end(self):
        self.calls.append("on_epoch_end")

    def close(self):
        self.calls.append("close")

    def __len__(self):
        self.calls.append("len")
        return LENGTH

    def one_pass(self):
        order = random.Random(self.epoch).sample(self.order, LENGTH)
        self.epoch += "counts its epochs" in self.traits
        return order


class Sampler(Hooks):
    def __iter__(self):
        return iter(self.one_pass())


def make_dataset(torch, is_stream, traits, width):
    data = torch.utils.data

    class Samples(Hooks):
        def __init__(self):
            super().__init__(traits)
            self.store = [np.full(width, index, "float32") for index in range(LENGTH)]
            self.reads = 0

        def read(self, index):
            self.reads += 1
            if "fails once" in traits and self.reads == 2:
                raise KeyError(index)
            if "edits its store" in traits:
                self.store[index] += 100
            draws = []
            if "draws" in traits:
                draws = [random.random(), np.random.random(), float(torch.rand(()))]
            return self.store[index].copy(), [self.epoch, self.reads, len(self.calls), *draws]

    class Map(Samples):
        def __getitem__(self, index):
            return self.read(self.order[index])

    class Stream(Samples, data.IterableDataset):
        def __iter__(self):
            info, order = data.get_worker_info(), self.one_pass()
            return map(self.read, order[info.id :: info.num_workers] if info else order)

    return Stream() if is_stream else Map()


def make_collate(torch, kind):
    data = torch.utils.data

    def views(samples):
        values, facts = data.default_collate(samples)
        return values[:, 1:], values[:, :-1], values[0].expand(2, -1), values.T, facts

    def arrays(samples):
        values, facts = zip(*samples, strict=True)
        stacked = np.stack(values)
        stacked.flags.writeable = data.get_worker_info() is None
        return stacked, stacked.T, facts

    return {"default": None, "views": views, "arrays": arrays}[kind]


def described(value):
    if hasattr(value, "shape"):
        array = np.asarray(value)
        return type(value), array.dtype, array.shape, array.strides, hash(array.tobytes())
    return list(map(described, value)) if isinstance(value, (list, tuple)) else value


def take(iterator, count):
    """Each batch is edited in place, which shows in every view of the same memory."""
    batches = []
    for _ in range(count):
        try:
            batch = next(iterator)
        except StopIteration:
            break
        except KeyError:
            batch = None
        else:
            batch[0][0] += 1
        batches.append(batch)
    return batches


def run(torch, module, is_stream, traits, width, collate, order, options, steps):
    random.seed(1), np.random.seed(2), torch.manual_seed(3)
    dataset, sampler = make_dataset(torch, is_stream, traits, width), Sampler(traits)
    ordering = {"sampler": {"sampler": sampler}, "shuffle": {"shuffle": True}}
    loader = module.DataLoader(
        dataset,
        2,
        collate_fn=make_collate(torch, collate),
        **({} if is_stream else ordering.get(order, {})),
        **options,
    )
    kept, iterators = [], []

    def start():
        iterators.append(iter(loader))
        return iterators[-1]

    for number, (step, count) in enumerate([*steps, ("epoch", 0)]):
        if step == "set_epoch":
            dataset.set_epoch(number), sampler.set_epoch(number)
        elif step == "resize batches":
            loader.batch_sampler.batch_size = count + 1
        elif step == "preload":
            cached = [np.full(width, number + index, "float32") for index in range(LENGTH)]
            dataset.store = list(
                module.DataLoader(cached, None, num_workers=1, collate_fn=np.array)
            )
        elif step == "second iterator":
            first = start()
            kept += take(first, count) + take(start(), 1) + take(first, 2)
        else:
            kept += take(start(), count if step == "break" else 2 * LENGTH)
    # An error leaves PyTorch's iterator in a cycle, and to collect that takes it 5 s a worker.
    for iterator in iterators if options["num_workers"] else ():
        iterator._shutdown_workers()
    return described([kept, dataset.store]), dataset.calls, sampler.calls, torch.rand(()).item()


PROGRAMS = st.fixed_dictionaries(
    {
        "is_stream": st.booleans(),
        "traits": st.sets(st.sampled_from(TRAITS)),
        "width": st.sampled_from([3, LARGE]),
        "collate": st.sampled_from(["default", "views", "arrays"]),
        "order": st.sampled_from(["sampler", "shuffle", "in order"]),
        "options": st.sampled_from(
            [
                {"num_workers": 2, "persistent_workers": True},
                {"num_workers": 1, "persistent_workers": True, "prefetch_factor": 3},
                {"num_workers": 2, "drop_last": True},
                {"num_workers": 0},
            ]
        ),
        "steps": st.lists(
            st.tuples(st.sampled_from(STEPS), st.integers(0, 3)), min_size=1, max_size=4
        ),
    }
)


@settings(max_examples=settings().max_examples)
@given(PROGRAMS)
def test_a_program_gets_pytorchs_data(torch, compatible, program):
    assert run(torch, compatible, **program) == run(torch, torch.utils.data, **program)
