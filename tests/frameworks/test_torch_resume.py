"""A resume of the PyTorch-compatible class is right, or is refused."""

import io
import itertools
import json
import random
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loaderguard import loader as ours

STORED = json.loads((Path(__file__).parent / "stored/face-states-cbd391b.json").read_text())
pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


def flat(batches):
    return [value for batch in batches for value in batch.tolist()]


def build(torch, compatible, kind, seed, **options):
    def noisy(index):
        draws = random.random(), np.random.normal(), float(torch.rand(()))
        return torch.tensor([index, *draws] if compatible.get_worker_info() else [index])

    class Noisy:
        def __len__(self):
            return 7

        def __getitem__(self, index):
            return noisy(index)

    class Stream(compatible.IterableDataset):
        def __iter__(self):
            info = compatible.get_worker_info()
            return map(noisy, random.sample(range(99), 5 - 4 * info.id) if info else range(5))

    def collate(samples):
        return noisy(0).tolist(), [sample.tolist() for sample in samples]

    generator = torch.Generator().manual_seed(seed)
    order = {
        "global": {"shuffle": True},
        "generator": {"shuffle": True, "generator": generator},
        "sampler": {"sampler": compatible.RandomSampler(range(7), True, 7, generator)},
    }.get(kind, {})
    dataset = Stream() if kind == "stream" else Noisy()
    return compatible.DataLoader(dataset, 2, collate_fn=collate, **order, **options)


@settings(max_examples=80)
@given(
    st.sampled_from(["global", "generator", "sampler", "stream"]),
    st.sampled_from([(0, False), (2, False), (2, True)]),
    st.lists(st.sampled_from([1, 9]), max_size=2),
    st.sampled_from([0, 1, 2, 3, 4, 9]),
)
def test_resume_repeats_the_order_and_the_workers_draws(
    torch, compatible, kind, workers, earlier, taken
):
    options = {"num_workers": workers[0], "persistent_workers": workers[1]}
    original, resumed = (build(torch, compatible, kind, seed, **options) for seed in (1, 2))
    for batches in earlier:
        list(itertools.islice(original, batches))
    iterator = iter(original)
    saw_the_end = len(list(itertools.islice(iterator, taken))) < taken
    state, programs_own = json.loads(json.dumps(original.state_dict())), torch.get_rng_state()
    expected = [list(original if saw_the_end else iterator), list(original)]
    resumed.load_state_dict(state)
    torch.set_rng_state(programs_own)
    assert [list(resumed), list(resumed)] == expected


def test_the_rest_of_an_epoch_needs_no_global_state_and_disturbs_none(torch, compatible):
    original = compatible.DataLoader(range(40), 4, shuffle=True, num_workers=2)
    iterator, file = iter(original), io.BytesIO()
    next(iterator)
    torch.save(original.state_dict(), file)
    file.seek(0)
    before = torch.manual_seed(99).get_state()
    middle, last = (
        compatible.DataLoader(range(40), 4, shuffle=True, num_workers=n) for n in (0, 1)
    )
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
def test_state_that_does_not_fit_changes_nothing(compatible, damage):
    saved, loader = (compatible.DataLoader(range(9), 3, shuffle=True) for _ in "ab")
    next(iter(saved))
    state, before = saved.state_dict(), loader.state_dict()
    damage(state)
    with pytest.raises(ValueError, match="the state is"):
        loader.load_state_dict(state)
    assert loader.state_dict() == before


@pytest.mark.parametrize("stored", STORED, ids=[case["name"] for case in STORED])
def test_states_of_the_first_release_resume_as_its_own_run_went_on(torch, compatible, stored):
    """Each state was saved by commit cbd391b, which then went on to give the stored epochs."""
    loader = build(torch, compatible, stored["kind"], 2, **stored["options"])
    loader.load_state_dict(stored["state"])
    assert json.loads(json.dumps([list(loader) for _ in stored["epochs"]])) == stored["epochs"]


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("through", ["loader", "sampler"])
@pytest.mark.parametrize("first_epoch", [3, 4])
def test_a_state_from_the_last_batch_repeats_nothing(compatible, workers, through, first_epoch):
    def run(epochs, state=None):
        sampler = compatible.DistributedSampler(range(6), 1, 0)
        loader = compatible.DataLoader(range(6), 3, sampler=sampler, num_workers=workers)
        if state:
            loader.load_state_dict(state)
        for epoch in epochs:
            (loader if through == "loader" else sampler).set_epoch(epoch)
            for batch in loader:
                yield batch.tolist(), loader.state_dict()

    batches, states = zip(*run([3, 4]), strict=True)
    assert tuple(batch for batch, _ in run(range(first_epoch, 5), states[1])) == batches[2:]


@pytest.mark.parametrize("taken", [1, 4])
def test_naming_the_next_epoch_keeps_the_generators_place(torch, compatible, taken):
    original, resumed = (build(torch, compatible, "generator", 1) for _ in "ab")
    iterator = iter(original)
    list(itertools.islice(iterator, taken))
    resumed.load_state_dict(original.state_dict())
    if taken == len(original):
        assert list(iterator) == []
    for loader in (original, resumed):
        loader.set_epoch(1)
    assert list(resumed) == list(original)


def shuffled_stream(compatible, shuffler):
    class Stream(compatible.IterableDataset):
        def __iter__(self):
            yield from shuffler.sample(range(40), 40)

    return Stream()


@pytest.mark.parametrize("workers", [0, 1])
def test_a_stream_is_replayed_from_the_global_generators_or_refused(compatible, workers):
    def samples(shuffler):
        original, resumed = (
            compatible.DataLoader(shuffled_stream(compatible, shuffler), 4, num_workers=workers)
            for _ in "ab"
        )
        head = flat(itertools.islice(original, 5))
        resumed.load_state_dict(original.state_dict())
        return sorted(head + flat(resumed))

    assert samples(random) == list(range(40))
    with pytest.raises(ValueError, match="the stream gives other samples"):
        samples(random.SystemRandom())


@pytest.mark.parametrize("kind", ["scalar", "ragged", "image", "bfloat16", "sparse"])
def test_a_stream_with_one_other_tensor_is_refused(torch, compatible, kind):
    make = {
        "scalar": torch.tensor,
        "ragged": lambda value: torch.full((2, value + 1), value),
        "image": lambda value: torch.full((3, 64, 64), value),
        "bfloat16": lambda value: torch.tensor([value], dtype=torch.bfloat16),
        "sparse": lambda value: torch.sparse_coo_tensor(
            [[0]], [value], (10**12,), check_invariants=True
        ),
    }[kind]

    class Stream(list, compatible.IterableDataset):
        pass

    original, same, other = (
        compatible.DataLoader(Stream(map(make, [0, middle, 2, 3])), 3, collate_fn=len)
        for middle in (1, 1, 9)
    )
    next(iter(original))
    for loader in (same, other):
        loader.load_state_dict(original.state_dict())
    assert list(same) == [1]
    with pytest.raises(ValueError, match="the stream gives other samples"):
        list(other)


@pytest.mark.parametrize("workers", [0, 1])
def test_another_ranks_state_does_not_resume_a_random_stream(compatible, workers):
    loader = compatible.DataLoader(shuffled_stream(compatible, random), 4, num_workers=workers)
    next(iter(loader))
    state = loader.state_dict()
    state["draws"]["rank"] = 1
    loader.load_state_dict(state)
    with pytest.raises(ValueError, match="does not tell what rank 0 had read"):
        iter(loader)


@pytest.mark.parametrize("can_be_copied", [True, False])
def test_a_samplers_state_is_asked_for_only_at_a_save(compatible, can_be_copied):
    calls = []

    class Sampler:
        def __init__(self, seed):
            self.generator = random.Random(seed)
            self.more = None if can_be_copied else object()

        def __iter__(self):
            return iter(self.generator.sample(range(9), 9))

        def state_dict(self):
            calls.append("state_dict")
            return {"generator": self.generator.getstate()}

        def load_state_dict(self, state):
            self.generator.setstate(state["generator"])

    original, resumed = (
        compatible.DataLoader(range(9), 2, sampler=Sampler(seed)) for seed in (1, 2)
    )
    iterator = iter(original)
    next(iterator)
    assert bool(calls) != can_be_copied
    resumed.load_state_dict(original.state_dict())
    assert [flat(resumed), flat(resumed)] == [flat(iterator), flat(original)]


def test_subclasses_whose_position_is_unknown_are_refused(torch, compatible):
    class Foreign(compatible.DataLoader):
        def _get_iterator(self):
            return torch.utils.data.dataloader._SingleProcessDataLoaderIter(self)

    class Endless(compatible.DataLoader):
        def __init__(self, dataset):
            super().__init__(dataset)
            self.iterator = super().__iter__()

    foreign, endless = Foreign(range(3)), Endless(range(3))
    assert flat(foreign) == [0, 1, 2]
    with pytest.raises(RuntimeError, match="Foreign makes an iterator of its own"):
        foreign.state_dict()
    with pytest.raises(RuntimeError, match="Endless keeps an iterator"):
        endless.load_state_dict(endless.state_dict())
