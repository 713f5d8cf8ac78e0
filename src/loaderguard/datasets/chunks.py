"""A dataset that is read a whole chunk at a time, as libtorch's `ChunkDataset` reads."""

from __future__ import annotations

from typing import Any, Sequence

from ..core.options import Options
from .base import Probe, method
from .spec import Dataset


class ChunkProbe(Probe):
    kind, description = "chunks", "chunk dataset"
    needs_workers = has_one_cursor = True

    @staticmethod
    def least_buffer_size(options: Options) -> int:
        return options.batch_size

    @staticmethod
    def unavoidable_read_ahead(spec: Dataset, options: Options) -> int:
        return spec.piece_size * (options.num_workers + 1)

    @staticmethod
    def lost_with(spec: Dataset, options: Options, sample: int) -> Sequence[int]:
        return spec.pieces()[sample // spec.piece_size]

    @staticmethod
    def script(spec: Dataset, options: Options, worker: str | None, read: list[str]) -> list[str]:
        piece = f"range({spec.length})[n * {spec.piece_size} :][:{spec.piece_size}]"
        return [
            *method("chunk_count(self)", f"return {len(spec.pieces())}"),
            *method("read_chunk(self, n)", f"return [self.read(i) for i in {piece}]"),
            *method("read(self, i)", *read),
        ]

    def chunk_count(self) -> int:
        return len(self._spec.pieces())

    def read_chunk(self, index: int) -> list[Any]:
        return [self._read(sample) for sample in self._spec.pieces()[index]]
