"""A dataset of files that match a glob, each of which one worker reads."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator
from typing import Any, Sequence

from ..core.options import Options
from .base import Probe, Reader, method
from .spec import Dataset


class ShardProbe(Probe):
    kind, description = "shards", "sharded reader"
    needs_workers = True

    @staticmethod
    def most_short_batches(options: Options) -> int:
        return max(1, options.num_workers)

    @staticmethod
    def lost_with(spec: Dataset, options: Options, sample: int) -> Sequence[int]:
        return spec.pieces()[sample // spec.piece_size]

    @staticmethod
    def script(spec: Dataset, options: Options, worker: str | None, read: list[str]) -> list[str]:
        piece = f"range({spec.length})[int(path[-6:]) * {spec.piece_size} :][:{spec.piece_size}]"
        return [
            "@property",
            *method(
                "pattern(self)",
                f"for n in range({len(spec.pieces()) or 1}):",
                '    open(f"{shards.name}/{n:06}", "w").close()',
                'return shards.name + "/*"',
            ),
            *method("read_shard(self, path)", f"return (self.read(i) for i in {piece})"),
            *method("read(self, i)", *read),
        ]

    def __init__(self, spec: Dataset, reader: Reader) -> None:
        super().__init__(spec, reader)
        self.pattern = os.path.join(glob.escape(reader.folder), "shard-*.txt")
        for number, piece in enumerate(spec.pieces() or [range(0)]):
            with open(os.path.join(reader.folder, f"shard-{number:06}.txt"), "w") as file:
                file.writelines(f"{sample}\n" for sample in piece)

    def read_shard(self, path: str) -> Iterator[Any]:
        with open(path) as file:
            lines = file.readlines()
        for line in lines:
            yield self._read(int(line))
