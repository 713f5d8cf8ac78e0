"""A streamed Hugging Face `IterableDataset`, under the loader that can save its state."""

from __future__ import annotations

import os
from typing import Any

os.environ["HF_HUB_OFFLINE"] = os.environ["HF_DATASETS_OFFLINE"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = os.environ["HF_HUB_DISABLE_UPDATE_CHECK"] = "1"
os.environ["HF_DATASETS_DISABLE_PROGRESS_BARS"] = "1"

import datasets
from datasets.distributed import split_dataset_by_node
from torchdata.stateful_dataloader import StatefulDataLoader

from .built_in import BuiltIn, Recipe
from .pytorch import TorchAdapter


class Loader(StatefulDataLoader):  # type: ignore[misc]
    def set_epoch(self, epoch: int) -> None:
        self.dataset.set_epoch(epoch)


def same(records: Any) -> Any:
    return records


def through(stream: Any, operation: str) -> Any:
    """Each of these leaves the records as they are."""
    if operation == "select_columns":
        return stream.select_columns(["id"])
    if operation == "rename_column":
        return stream.rename_column("id", "old").rename_column("old", "id")
    if operation == "filter":
        return stream.filter(bool)
    return stream.map(same, batched=operation == "batched_map", batch_size=3)


def make_loader(
    dataset: Any,
    shuffle: bool = False,
    rank: int = 0,
    world_size: int = 1,
    typed: bool = False,
    operations: tuple[str, ...] = (),
    **options: Any,
) -> Any:
    shards = dataset.shards
    cache = os.path.dirname(shards[0])  # Even a stream makes a lock file in its cache.
    features = datasets.Features(id=datasets.Value("int64")) if typed else None
    stream = datasets.load_dataset(
        "json", data_files=shards, split="train", streaming=True, cache_dir=cache, features=features
    )
    for operation in operations:
        stream = through(stream, operation)
    if shuffle:
        stream = stream.shuffle(seed=0)
    if world_size > 1:
        stream = split_dataset_by_node(stream, rank, world_size)
    return Loader(stream.map(dataset.decode, input_columns="id", remove_columns="id"), **options)


class HuggingFaceAdapter(TorchAdapter):
    factory = make_loader
    presets = tuple(
        {"typed": typed, "operations": operations}
        for operations in (("map", "select_columns"), ("filter", "rename_column"), ("batched_map",))
        for typed in (False, True)
    )

    def supported(self) -> dict[str, tuple[str, ...]]:
        return {"jsonl": self.options_in_signature()}


TARGET = BuiltIn(
    name="huggingface",
    adapter="HuggingFaceAdapter",
    module="datasets",
    requirement="datasets",
    factory="datasets.IterableDataset",
    recipe=Recipe(
        imports="import torch",
        embeds=("huggingface_stream.py",),
        tensor="torch.tensor(values)",
        draw="torch.rand(1, dtype=torch.float64).item()",
    ),
    preloaded=False,
)
