"""Each rank's share has the same order in each epoch. Python 3.7 and PyTorch 1.0 can run it."""

import torch
from torch.utils import data
from torch.utils.data.distributed import DistributedSampler

rows = data.TensorDataset(torch.randn(64, 4))
loader = data.DataLoader(rows, 8, sampler=DistributedSampler(rows, 1, 0), num_workers=2)
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for _ in range(2):
    for (x,) in loader:
        model(x).sum().backward()
        optimizer.step()
