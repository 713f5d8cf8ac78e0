"""A TorchData `Loader` over a `ParallelMapper`."""

from __future__ import annotations

import functools
from typing import Any

from torchdata import nodes

from ..adapter import Adapter
from ..contract import Contract
from .built_in import BuiltIn, Recipe


def read_batch(dataset: Any, indices: list[int]) -> list[Any]:
    return [dataset[index] for index in indices]


def make_loader(
    dataset: Any, batch_size: int, num_workers: int, worker_type: str = "default"
) -> Any:
    """The workers read a map-style dataset. An iterable one is the source, and they pass it on."""
    is_map = hasattr(dataset, "__getitem__")
    source = nodes.IterableWrapper(range(len(dataset)) if is_map else dataset)
    node = nodes.ParallelMapper(
        nodes.Batcher(source, batch_size, drop_last=False),
        functools.partial(read_batch, dataset) if is_map else list,
        num_workers,
        method="thread" if worker_type == "thread" else "process",
    )
    if not num_workers and worker_type != "inline":
        node = nodes.Prefetcher(node, prefetch_factor=2)
    return nodes.Loader(node)


class NodesAdapter(Adapter):
    contract = Contract(wait_per_worker=0.5)
    factory = make_loader
    forwarded = (*Adapter.forwarded, "worker_type")

    def supported(self) -> dict[str, tuple[str, ...]]:
        return dict.fromkeys(("map", "iterable"), self.options_in_signature())


TARGET = BuiltIn(
    name="torchdata-nodes",
    adapter="NodesAdapter",
    module="torchdata",
    requirement="torchdata",
    factory="torchdata.nodes.Loader",
    recipe=Recipe(embeds=("torchdata_nodes.py",)),
)
