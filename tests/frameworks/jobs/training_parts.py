"""The datasets, model and loop that the jobs of `training.py` are put together from."""

import itertools

import numpy as np
import torch
from torch import distributed, nn
from torch.utils import data
from torch.utils.data import DataLoader, DistributedSampler, get_worker_info

JOBS, FAULTY, RANKS = {}, set(), {}


def faulty(rule, words, ranks=1):
    """The test reads the rule and the words of the report from the job's text."""

    def register(job):
        FAULTY.add(job.__name__)
        return healthy(ranks)(job)

    return register


def healthy(ranks=1):
    def register(job):
        JOBS[job.__name__], RANKS[job.__name__] = job, ranks
        return job

    return register


class Rows(data.Dataset):
    """No sample says what its index is."""

    def __init__(self, length=96, seed=0, transform=None):
        made = np.random.default_rng(seed)
        self.x = torch.from_numpy(made.normal(size=(length, 4)).astype("f4"))
        self.y = torch.from_numpy(made.integers(3, size=length))
        self.transform = transform

    def __len__(self):
        return len(self.x)

    def __getitem__(self, index):
        x = self.x[index]
        return (self.transform(x) if self.transform else x), self.y[index]


class Stream(data.IterableDataset):
    def __init__(self, numbers, transform=None):
        self.numbers, self.rows = numbers, Rows(400, transform=transform)

    def __iter__(self):
        return (self.rows[number] for number in self.numbers())


def noisy(x):
    return x + torch.rand(4)


def by_worker(numbers):
    info = get_worker_info()
    return itertools.islice(numbers, info.id, None, info.num_workers) if info else numbers


def rank():
    return distributed.get_rank()


class Model:
    def __init__(self, replicated=True):
        self.plain = self.net = nn.Linear(4, 3)
        if replicated and distributed.is_initialized():
            self.net = nn.parallel.DistributedDataParallel(self.plain)
        self.optimizer = torch.optim.SGD(self.net.parameters(), lr=0.01)

    def step(self, batch):
        self.optimizer.zero_grad()
        nn.functional.cross_entropy(self.net(batch[0]), batch[1]).backward()
        self.optimizer.step()

    def fit(self, loader, epochs=2, *, before=None, scored=(), steps=None):
        for epoch in range(epochs):
            if before:
                before(epoch)
            for batch in itertools.islice(loader, steps):
                self.step(batch)
            for other in scored:
                self.score(other)

    def score(self, loader):
        for x, _ in loader:
            with torch.no_grad():
                self.plain(x)


def endless(loader):
    while True:
        yield from loader


def sharded(dataset, **options):
    sampler = DistributedSampler(dataset, **options)
    return DataLoader(dataset, 8, sampler=sampler), sampler.set_epoch
