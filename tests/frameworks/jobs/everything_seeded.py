"""Prints digests of all that a job can see of its loading. PyTorch 1.0 can run it."""

import hashlib
import random
import warnings

import numpy as np
import torch
from torch.utils import data


class Noisy(data.Dataset):
    def __init__(self):
        self.rows = torch.arange(64 * 600.0).view(64, 600)

    def __len__(self):
        return 64

    def __getitem__(self, index):
        noise = torch.rand(300) + random.random()
        return self.rows[index, ::2] / 1e4 + noise, index


class Overlong(getattr(data, "IterableDataset", object)):
    def __len__(self):
        return 1

    def __iter__(self):
        return iter(range(3))


def stack(samples):
    samples[0][0].resize_(600).resize_(300)
    return torch.stack([x for x, _ in samples]), torch.tensor([int(n) for _, n in samples])


def main():
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(0)
    seen, model = hashlib.sha256(), torch.nn.Linear(300, 1)
    optimizer = torch.optim.SGD(model.parameters(), 1e-4)
    for options in ({}, {"collate_fn": stack}, {"num_workers": 2}):
        loader = data.DataLoader(Noisy(), 8, shuffle=True, **options)
        for _ in range(2):
            for x, indices in loader:
                optimizer.zero_grad()
                model(x).pow(2).mean().backward()
                optimizer.step()
                seen.update(repr((x.tolist(), indices.tolist())).encode())
    print(seen.hexdigest(), model.weight.tolist())
    print(random.random(), np.random.rand(), torch.rand(1).item())
    if hasattr(data, "IterableDataset"):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            loader = data.DataLoader(Overlong())
            print(len(loader), [int(batch) for batch in loader], [w.filename for w in caught])
    if hasattr(torch.Tensor, "is_meta") and hasattr(torch, "compile"):
        # Like a GPU tensor, one of these has no values in this process's memory.
        print(sum(len(batch) for batch in data.DataLoader(torch.empty(8, 2, device="meta"), 4)))
        offloaded = Noisy()
        offloaded.rows = torch.ones(64, 30_000)[:, 20_000:]
        offloaded.rows.untyped_storage().resize_(0)
        print(len(list(data.DataLoader(offloaded, sampler=[]))))


if __name__ == "__main__":
    main()
