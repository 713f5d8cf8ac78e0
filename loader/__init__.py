"""The reference loader. It needs only numpy, and does not import the harness.

The names below are the public ones. `lifecycle` explains why shutdown always ends.
"""

from .chunks import ChunkDataset, ChunkReader
from .collate import default_collate
from .dataloader import DataLoader
from .datasets import Dataset, IterableDataset, WorkerInfo, get_worker_info
from .errors import WorkerError, WorkerTimeoutError
from .mode import ExecutionMode, get_execution_mode, set_execution_mode
from .samplers import (
    BatchSampler,
    DistributedSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)
from .sharded import ShardedRead, ShardedReader

__all__ = [
    "BatchSampler",
    "ChunkDataset",
    "ChunkReader",
    "DataLoader",
    "Dataset",
    "DistributedSampler",
    "ExecutionMode",
    "IterableDataset",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "ShardedRead",
    "ShardedReader",
    "SubsetRandomSampler",
    "WeightedRandomSampler",
    "WorkerError",
    "WorkerInfo",
    "WorkerTimeoutError",
    "default_collate",
    "get_execution_mode",
    "get_worker_info",
    "set_execution_mode",
]
