"""PyTorch's `DataLoader`."""

from __future__ import annotations

import inspect
import pickle
from typing import Any

import torch
from torch.utils import data
from torch.utils.data.distributed import DistributedSampler

from ..adapter import Adapter
from ..contract import Contract
from .built_in import BuiltIn, Internals, Recipe
from .pytorch_shaped import ProbeStream, PyTorchShaped


class TorchAdapter(PyTorchShaped):
    contract = Contract(
        independent_iterators=True,
        quiet_on_interrupt=True,
        wait_per_worker=5.0,
        grace=5.0,
        keeps_views=True,
        keeps_dtypes=True,
        pytorch_sampling=True,
        batched_reads=hasattr(data.Subset, "__getitems__"),
        # Its queues pickle with the default protocol, and protocol 5 keeps an array read-only.
        writable_arrays=pickle.DEFAULT_PROTOCOL < 5,
    )
    factory = data.DataLoader
    forwarded = Adapter(data.DataLoader).options_in_signature()

    def supported(self) -> dict[str, tuple[str, ...]]:
        kinds = super().supported()
        return kinds if hasattr(data, "IterableDataset") else {"map": kinds["map"]}

    def take_share(self, dataset: Any, options: dict[str, Any]) -> Any:
        shuffle = {"shuffle": options.pop("shuffle", False)}
        if "shuffle" not in inspect.signature(DistributedSampler.__init__).parameters:
            shuffle = {}  # An old release always shuffles.
        return DistributedSampler(
            dataset, options.pop("world_size"), options.pop("rank"), **shuffle
        )

    def stream(self, probe: Any) -> Any:
        return Stream(probe)

    def worker_info(self) -> tuple[int, int]:
        info = data.get_worker_info()
        return (0, 1) if info is None else (info.id, info.num_workers)

    def as_tensor(self, array: Any) -> Any:
        return torch.tensor(array)

    def seed_framework(self, seed: int) -> None:
        torch.manual_seed(seed)

    def make_generator(self, seed: int) -> Any:
        return torch.Generator().manual_seed(seed)

    def draw(self) -> float:
        return float(torch.rand(1, dtype=torch.float64).item())


class Stream(ProbeStream, getattr(data, "IterableDataset", object)):  # type: ignore[misc]
    pass


TARGET = BuiltIn(
    name="torch",
    adapter="TorchAdapter",
    module="torch",
    requirement="torch",
    factory="torch.utils.data.DataLoader",
    recipe=Recipe(
        imports="import torch.utils.data",
        iterable_base="torch.utils.data.IterableDataset",
        worker_info="torch.utils.data.get_worker_info()",
        tensor="torch.tensor(values)",
        draw="torch.rand(1, dtype=torch.float64).item()",
        seed="torch.manual_seed({})",
        generator="torch.Generator().manual_seed({})",
        for_rank="sampler=torch.utils.data.DistributedSampler("
        "Numbers(), {world_size}, {rank}, {shuffle})",
    ),
    internals=Internals(
        worker_files=("/_utils/worker.py", "/stateful_dataloader/worker.py"),
        fetcher_files=("/_utils/fetch.py",),
        takes_a_batch=("_next_data", "_get_data"),
        joins_ranks=(("spawn.py", "join"), ("api.py", "_invoke_run")),
        collective_files=("/distributed_c10d.py", "/parallel/distributed.py"),
        launcher_variables=("TORCHELASTIC_RUN_ID",),
        seeded_generators=("torch",),
    ),
)
