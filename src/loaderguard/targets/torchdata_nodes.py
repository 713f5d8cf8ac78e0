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
    """Workers read a map-style dataset by the batch. An iterable one is the source."""
    is_map = hasattr(dataset, "__getitem__")
    source = nodes.IterableWrapper(range(len(dataset)) if is_map else dataset)
    if not num_workers:
        samples = nodes.Mapper(source, dataset.__getitem__) if is_map else source
        node = nodes.Batcher(samples, batch_size, drop_last=False)
        return nodes.Loader(node if worker_type == "inline" else nodes.Prefetcher(node, 2))
    node = nodes.ParallelMapper(
        nodes.Batcher(source, batch_size, drop_last=False),
        functools.partial(read_batch, dataset) if is_map else list,
        num_workers,
        method="thread" if worker_type == "thread" else "process",
    )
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
