"""AllenNLP's multi-process dataset reader."""

from __future__ import annotations

from typing import Any, Iterator

from allennlp.data import Instance
from allennlp.data.dataset_readers import DatasetReader, MultiprocessDatasetReader
from allennlp.data.fields import MetadataField

from ..adapter import Adapter
from .built_in import BuiltIn, Recipe


class ShardReader(DatasetReader):  # type: ignore[misc]
    def __init__(self, shards: Any) -> None:
        super().__init__(lazy=True)
        self.shards = shards

    def _read(self, file_path: str) -> Iterator[Any]:
        for sample in self.shards.read_shard(file_path):
            yield Instance({"sample": MetadataField(sample)})


def make_loader(dataset: Any, num_workers: int, buffer_size: int = 1000) -> Any:
    """The reader yields one instance at a time."""
    if not num_workers:
        raise ValueError("the multi-process reader needs workers")
    reader = MultiprocessDatasetReader(
        ShardReader(dataset), num_workers, output_queue_size=buffer_size
    )
    return reader.read(dataset.pattern)


class AllenNlpAdapter(Adapter):
    factory = make_loader

    def supported(self) -> dict[str, tuple[str, ...]]:
        return {"shards": ("num_workers", "buffer_size")}


TARGET = BuiltIn(
    name="allennlp",
    adapter="AllenNlpAdapter",
    module="allennlp",
    requirement="allennlp==0.9.0",
    factory="allennlp.data.dataset_readers.MultiprocessDatasetReader",
    recipe=Recipe(embeds=("allennlp_reader.py",)),
)
