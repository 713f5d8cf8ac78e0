"""A batched Grain `MapDataset`, read by threads or by processes."""

from __future__ import annotations

from typing import Any

import grain

from ..adapter import Adapter
from ..contract import Contract
from .built_in import BuiltIn, Recipe


def make_loader(
    dataset: Any, batch_size: int, num_workers: int, worker_type: str = "default"
) -> Any:
    in_processes = num_workers > 0 and worker_type != "thread"
    threads = 0 if in_processes or worker_type == "inline" else max(1, num_workers)
    reading = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=2 * threads)
    samples = grain.MapDataset.source(dataset)
    batches = (samples.batch(batch_size) if batch_size > 1 else samples).to_iter_dataset(reading)
    if in_processes:
        return batches.mp_prefetch(grain.MultiprocessingOptions(num_workers=num_workers))
    return batches


class GrainAdapter(Adapter):
    # Grain joins a worker for 25 s before it kills it.
    contract = Contract(independent_iterators=True, wait_per_worker=25.0)
    factory = make_loader
    forwarded = (*Adapter.forwarded, "worker_type")


TARGET = BuiltIn(
    name="grain",
    adapter="GrainAdapter",
    module="grain",
    requirement="grain",
    factory="grain.IterDataset",
    recipe=Recipe(embeds=("grain_dataset.py",)),
)
