"""The numpy loader, given PyTorch's generators and datasets."""

import subprocess
import sys

import pytest

from loaderguard.loader import DataLoader, RandomSampler


def order(loader):
    return tuple(int(index) for batch in loader for index in batch)


def test_a_shared_generator_advances(torch):
    generator = torch.Generator().manual_seed(0)
    loaders = {order(DataLoader(range(20), 20, True, generator=generator)) for _ in range(4)}
    samplers = {tuple(RandomSampler(range(20), generator=generator)) for _ in range(4)}
    assert len(loaders | samplers) == 8


def test_a_new_generator_gives_the_orders_of_its_seed(torch):
    given = DataLoader(range(20), 20, True, generator=torch.Generator().manual_seed(7))
    seeded = DataLoader(range(20), 20, True, seed=7)
    assert [order(given), order(given)] == [order(seeded), order(seeded)]


def test_reseeding_repeats_an_epoch_and_that_epoch_resumes(torch):
    generators = torch.Generator(), torch.Generator()
    loader, resumed = (DataLoader(range(20), 2, True, generator=each) for each in generators)
    generators[0].manual_seed(5)
    first = order(loader)
    generators[0].manual_seed(5)
    head = order([next(iter(loader))])
    resumed.load_state_dict(loader.state_dict())
    generators[1].manual_seed(5)
    assert head + order(resumed) == first
    assert order(resumed) == order(loader) != first


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("worker_type", ["process", "thread"])
def test_a_stream_that_splits_by_pytorchs_worker_info(torch, worker_type):
    from torch.utils.data import get_worker_info

    class Stream(torch.utils.data.IterableDataset):
        def __iter__(self):
            info = get_worker_info()
            return iter(range(16)[info.id :: info.num_workers] if info else range(16))

    iterator = iter(DataLoader(Stream(), 2, num_workers=2, worker_type=worker_type))
    first = next(iterator)
    assert get_worker_info() is None
    assert sorted(order([first, *iterator])) == list(range(16))


LATE_IMPORT = """
import importlib.util, sys
from loaderguard.loader import DataLoader
class Stream:
    def __iter__(self):
        assert importlib.util.find_spec("torch")
        from torch.utils.data import get_worker_info
        info = get_worker_info()
        return iter(range(4)[info.id :: info.num_workers] if info else range(4))
loader = DataLoader(Stream(), None, num_workers=2, multiprocessing_context="fork")
print(list(loader), "torch" in sys.modules)
"""


def test_a_stream_that_imports_pytorch_only_in_its_worker(torch):
    done = subprocess.run([sys.executable, "-c", LATE_IMPORT], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[0, 1, 2, 3] False\n", "")
