"""A job with a silent bug: `torchrun --nproc-per-node 2 forgets_set_epoch.py`."""

import torch
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

torch.manual_seed(0)
torch.distributed.init_process_group("gloo")
rows = TensorDataset(torch.randn(512, 8), torch.randint(2, (512,)))
loader = DataLoader(rows, batch_size=16, sampler=DistributedSampler(rows))
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 2))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(3):
    for x, y in loader:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()
torch.distributed.destroy_process_group()
