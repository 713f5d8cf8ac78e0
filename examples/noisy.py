"""A job with a silent bug: its "random" noise is the same in every worker and every epoch."""

import numpy as np
import torch
from torch.utils.data import DataLoader


class Noisy:
    def __init__(self):
        self.rows = np.linspace(0, 1, 256 * 8).reshape(256, 8)
        self.rng = np.random.default_rng(0)

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        noise = self.rng.normal(0, 0.1, 8)
        return (self.rows[index] + noise).astype("float32"), index % 2


def make_loader():
    return DataLoader(Noisy(), batch_size=16, shuffle=True, num_workers=2)


if __name__ == "__main__":
    loader, model = make_loader(), torch.nn.Linear(8, 2)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(3):
        for x, y in loader:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(x), y).backward()
            optimizer.step()
