"""Loaders for `audit` that use what only PyTorch has."""

import random

import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils import data


class Noisy(data.Dataset):
    def __init__(self):
        self.generator = random.Random(0)

    def __len__(self):
        return 64

    def __getitem__(self, index):
        return {"noise": self.generator.random(), "index": index}


class Sentences(data.IterableDataset):
    def __init__(self, is_split):
        self.is_split = is_split

    def __iter__(self):
        info = data.get_worker_info()
        start, step = (info.id, info.num_workers) if info and self.is_split else (0, 1)
        return (torch.full((1 + number % 7,), number) for number in range(start, 101, step))


class Mixup:
    def __init__(self):
        self.generator = torch.Generator()

    def __call__(self, samples):
        return torch.stack([x for (x,) in samples]) * torch.rand(1, generator=self.generator)


def points(count):
    return data.TensorDataset(torch.randn(count, 4))


def generator_in_spawned_workers():
    return data.DataLoader(Noisy(), 8, num_workers=2, multiprocessing_context="spawn")


def generator_in_collate():
    return data.DataLoader(points(128), 8, num_workers=2, collate_fn=Mixup())


def shuffled_on_every_rank(rank, world_size):
    return data.DataLoader(points(64), 8, shuffle=True)


LOADER = data.DataLoader(Sentences(is_split=False), 8, num_workers=2, collate_fn=pad_sequence)


def made_on_import():
    return LOADER


def list_of_dicts():
    rows = [{"path": f"/images/{number:0100}.jpg", "label": number} for number in range(200_000)]
    return data.DataLoader(rows, 64, shuffle=True, num_workers=2)


def padded_text():
    return data.DataLoader(Sentences(is_split=True), 8, num_workers=3, collate_fn=pad_sequence)


def weighted_subset():
    part, _ = data.random_split(points(100), [80, 20])
    sampler = data.WeightedRandomSampler(torch.arange(1.0, 81), 80)
    return data.DataLoader(part, 8, sampler=sampler, num_workers=2)


def distributed_and_persistent(num_workers, rank, world_size):
    dataset = points(101)
    sampler = data.DistributedSampler(dataset, world_size, rank)
    options = {"num_workers": num_workers, "persistent_workers": True, "prefetch_factor": 4}
    return data.DataLoader(dataset, 8, sampler=sampler, drop_last=True, **options)


def sampler_asks_the_group():
    dataset = points(101)
    return data.DataLoader(dataset, 8, sampler=data.DistributedSampler(dataset))
