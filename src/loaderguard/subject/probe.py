"""Probe datasets: they report each read, from any process, and stop at closed gates."""

from __future__ import annotations

import glob
import operator
import os
import threading
import time
from typing import Any, ClassVar, Iterator

from ..adapter import Adapter
from ..scenario import Dataset
from . import samples
from .link import Link, sample_gate

FAILURE_MESSAGE = "the probe dataset fails on sample"


class ProbeError(Exception):
    pass


class Probe:
    kind: ClassVar[str]

    def __init__(self, spec: Dataset, link: Link, adapter: Adapter) -> None:
        self._spec = spec
        self._link = link
        self._adapter = adapter
        self._has_numpy = samples.optional_numpy() is not None

    def _read(self, sample: int) -> Any:
        spec, link = self._spec, self._link
        link.emit("read", sample=sample, thread=threading.get_ident())
        link.wait_at(sample_gate(sample, "start"), report=True)
        if sample in spec.slow:
            time.sleep(spec.slow_seconds)
        if sample in spec.failing:
            raise ProbeError(f"{FAILURE_MESSAGE} {sample}")
        values = samples.array_leaf(
            spec, sample, samples.optional_numpy() if self._has_numpy else None
        )
        if spec.needs_mode:
            values = self._transform(values, sample)
        link.wait_at(sample_gate(sample, "end"), report=True)
        return samples.assemble(spec, values, samples.text_leaf(spec, sample))

    def _transform(self, values: Any, sample: int) -> Any:
        try:
            return self._adapter.transform(values)
        except Exception as error:
            self._link.emit("transform-failed", sample=sample, message=str(error)[:500])
            raise


class MapProbe(Probe):
    kind = "map"

    def __len__(self) -> int:
        return self._spec.length

    def __getitem__(self, index: int) -> Any:
        return self._read(range(len(self))[operator.index(index)])


class IterableProbe(Probe):
    kind = "iterable"

    def __iter__(self) -> Iterator[Any]:
        for sample in self._spec.share_of(*self._adapter.worker_info()):
            yield self._read(sample)


class ChunkProbe(Probe):
    kind = "chunks"

    def chunk_count(self) -> int:
        return len(self._spec.pieces())

    def read_chunk(self, index: int) -> list[Any]:
        return [self._read(sample) for sample in self._spec.pieces()[index]]


class ShardProbe(Probe):
    kind = "shards"

    def __init__(self, spec: Dataset, link: Link, adapter: Adapter) -> None:
        super().__init__(spec, link, adapter)
        self.pattern = os.path.join(glob.escape(link.folder), "shard-*.txt")
        for number, piece in enumerate(spec.pieces() or [range(0)]):
            with open(os.path.join(link.folder, f"shard-{number:06}.txt"), "w") as file:
                file.writelines(f"{sample}\n" for sample in piece)

    def read_shard(self, path: str) -> Iterator[Any]:
        with open(path) as file:
            lines = file.readlines()
        for line in lines:
            yield self._read(int(line))


PROBES = {probe.kind: probe for probe in (MapProbe, IterableProbe, ChunkProbe, ShardProbe)}
