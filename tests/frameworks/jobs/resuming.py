"""`python resuming.py WAY ...` stops in the second epoch of a job, and run again it resumes that.

Each way has a dataset of its own name, and a checkpoint of its own.
"""

import itertools
import os
import sys

import torch
from torch.utils import data


def order_of(epoch):
    return torch.randperm(96, generator=torch.Generator().manual_seed(epoch)).tolist()


def batches_of(way, dataset, epoch, done):
    order = order_of(epoch)
    skipped = {"Replays": 0, "OneBatchEarly": max(0, done - 1), "SkipsTwice": 2 * done}.get(
        way, done
    )
    if way == "Discards":
        return itertools.islice(data.DataLoader(dataset, 8, sampler=order), done, None)
    if way == "Reshuffles" and done:
        order = order_of(epoch + 10)
    return data.DataLoader(dataset, 8, sampler=order[8 * skipped :], num_workers=2)


def train(way):
    rows = torch.randn(96, 4, generator=torch.Generator().manual_seed(0))
    dataset, path = type(way, (data.TensorDataset,), {})(rows), f"{way}.pt"
    is_resumed = os.path.exists(path)
    first, done = torch.load(path) if is_resumed else (0, 0)
    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for epoch in range(first, 2):
        for number, (x,) in enumerate(batches_of(way, dataset, epoch, done), done + 1):
            model(x).sum().backward()
            optimizer.step()
            if number == (12 if way == "SavesAtEpochEnds" else 4):
                torch.save((epoch + 1, 0) if number == 12 else (epoch, number), path)
            if (epoch, number) == (1, 6) and not is_resumed:
                return


for name in sys.argv[1:]:
    train(name)
