"""Rank 1 has one batch fewer, and goes on to a barrier while rank 0 is still in its epoch."""

import torch
from torch import distributed
from torch.utils.data import DataLoader

distributed.init_process_group("gloo")
control = distributed.new_group(backend="gloo")
share = range(distributed.get_rank(), 33, distributed.get_world_size())
for batch in DataLoader(share, batch_size=4, num_workers=1):
    distributed.all_reduce(batch.sum())
distributed.barrier(control)
torch.save({}, "checkpoint.pt")
