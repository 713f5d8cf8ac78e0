"""An SPDL pipeline for each epoch."""

from __future__ import annotations

from typing import Any

from spdl.pipeline import PipelineBuilder

from ..adapter import Adapter
from ..contract import Contract
from .built_in import BuiltIn, Recipe


class PipelineEpoch:
    """A pipeline is one stream, which a second `iter()` continues. So each epoch has its own."""

    def __init__(self, dataset: Any, batch_size: int, threads: int) -> None:
        self.pipeline = (
            PipelineBuilder()
            .add_source(range(len(dataset)))
            .pipe(dataset.__getitem__, concurrency=threads, output_order="input")
            .aggregate(batch_size)
            .add_sink(2)
            .build(num_threads=threads)
        )
        self.pipeline.start()
        self.batches = iter(self.pipeline)

    def __next__(self) -> Any:
        return next(self.batches)

    def close(self) -> None:
        self.pipeline.stop()


class Pipelines:
    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __iter__(self) -> PipelineEpoch:
        return PipelineEpoch(*self.arguments)


def make_loader(dataset: Any, batch_size: int, num_workers: int) -> Any:
    return Pipelines(dataset, batch_size, max(1, num_workers))


class SpdlAdapter(Adapter):
    contract = Contract(independent_iterators=True, skips_failures=True)
    factory = make_loader


TARGET = BuiltIn(
    name="spdl",
    adapter="SpdlAdapter",
    module="spdl",
    requirement="spdl_core",
    factory="spdl.pipeline.Pipeline",
    recipe=Recipe(embeds=("spdl_pipeline.py",)),
)
