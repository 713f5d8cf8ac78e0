"""A `WebDataset` that batches its tar shards, under a `WebLoader`."""

from __future__ import annotations

import operator
from typing import Any

import webdataset

from .built_in import BuiltIn, Recipe
from .pytorch import TorchAdapter


def make_loader(
    dataset: Any,
    batch_size: int,
    shuffle: bool = False,
    drop_last: bool = False,
    rank: int = 0,
    world_size: int = 1,
    **options: Any,
) -> Any:
    """`split_by_node` finds the rank and the world's size in the environment."""
    records = webdataset.WebDataset(
        dataset.shards,
        shardshuffle=100 if shuffle else False,
        nodesplitter=webdataset.split_by_node,
        empty_check=False,  # The check refuses a worker that has no shard.
    )
    numbers = records.shuffle(1000 if shuffle else 0).decode().map(operator.itemgetter("id"))
    batches = numbers.map(dataset.decode).batched(batch_size, partial=not drop_last)
    return webdataset.WebLoader(batches, batch_size=None, **options)


class WebDatasetAdapter(TorchAdapter):
    factory = make_loader

    def supported(self) -> dict[str, tuple[str, ...]]:
        return {"tar": self.options_in_signature()}


TARGET = BuiltIn(
    name="webdataset",
    adapter="WebDatasetAdapter",
    module="webdataset",
    requirement="webdataset",
    factory="webdataset.WebLoader",
    recipe=Recipe(
        imports="import torch",
        embeds=("webdataset_tars.py",),
        tensor="torch.tensor(values)",
        draw="torch.rand(1, dtype=torch.float64).item()",
    ),
)
