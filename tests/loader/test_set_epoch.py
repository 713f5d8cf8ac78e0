"""`set_epoch` runs once, in the consumer, and every worker sees its result."""

import multiprocessing
import os
import random

import pytest

from loaderguard.loader import DataLoader, IterableDataset, get_worker_info

FORK = {"num_workers": 2, "multiprocessing_context": "fork", "collate_fn": list}


def flat(loader):
    return [sample for batch in loader for sample in batch]


class Reshuffled(list):
    def set_epoch(self, epoch):
        self.epoch = epoch
        random.SystemRandom().shuffle(self)


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("through", ["loader", "dataset"])
def test_every_worker_has_the_order_that_set_epoch_made(through, persistent):
    dataset = Reshuffled(range(40))
    with DataLoader(dataset, 4, persistent_workers=persistent, **FORK) as loader:
        for epoch in range(3):
            (loader if through == "loader" else dataset).set_epoch(epoch)
            assert flat(loader) == dataset


class CountsItsEpochs(IterableDataset):
    epoch = 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        self.epoch += 1
        return iter([(self.epoch - 1, os.getpid())] if get_worker_info().id else [])


def test_a_dataset_may_count_its_own_epochs_and_a_plain_setter_keeps_the_workers():
    with DataLoader(CountsItsEpochs(), persistent_workers=True, **FORK) as loader:
        seen = flat(loader) + flat(loader)
        loader.set_epoch(7)
        seen += flat(loader) + flat(loader)
    epochs, pids = zip(*seen, strict=True)
    assert (epochs, len(set(pids))) == ((0, 1, 7, 8), 1)


def test_a_number_in_shared_memory_keeps_the_workers():
    class Shared:
        def __init__(self):
            self.epoch = multiprocessing.Value("i")

        def set_epoch(self, epoch):
            self.epoch.value = epoch

        def __getitem__(self, index):
            return self.epoch.value, os.getpid()

    with DataLoader(Shared(), sampler=[0], persistent_workers=True, **FORK) as loader:
        ((_, pid),) = flat(loader)
        loader.set_epoch(3)
        assert flat(loader) == [(3, pid)]
