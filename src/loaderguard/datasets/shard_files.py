"""Shards in real file formats, which the loader opens and deals out by itself.

A record in them is only a sample's number. The loader passes it to `decode`, as it would pass an
image's bytes, and that is the read.
"""

from __future__ import annotations

import io
import json
import os
import tarfile
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..core.options import Options
from .base import Probe, Reader, method
from .spec import Dataset

_MOST_SHARDS = 12
"""A long dataset gets larger shards, because a loader may look at each file when it is built."""


class JsonLinesProbe(Probe):
    """`shards` lists its files, and `decode` takes a record's field `id`."""

    kind, description = "jsonl", "JSON Lines shards"
    has_an_order = can_replace_map = shuffle_moves_shares = True
    _script_writes: tuple[str, ...] = (
        'pathlib.Path(path).write_text("".join(\'{"id": %d}\\n\' % i for i in ids))',
    )

    @staticmethod
    def worker_shares(spec: Dataset, options: Options) -> list[Sequence[int]]:
        """The workers take the shards in turn."""
        pieces, workers = _pieces(spec), max(1, options.num_workers)
        return [
            [number for piece in pieces[n::workers] for number in piece] for n in range(workers)
        ]

    @staticmethod
    def most_short_batches(options: Options) -> int:
        return max(1, options.num_workers)

    @staticmethod
    def lost_with(spec: Dataset, options: Options, sample: int) -> Sequence[int]:
        """The error ends that worker's stream. After a shuffle, any sample may be in its rest."""
        if options.shuffle:
            return range(spec.length)
        shares = JsonLinesProbe.worker_shares(spec, options)
        return [
            number for share in shares if sample in share for number in share if number >= sample
        ]

    @classmethod
    def script(
        cls, spec: Dataset, options: Options, worker: str | None, read: list[str]
    ) -> list[str]:
        size, count = _shard_size(spec), len(_pieces(spec))
        return [
            "@property",
            *method(
                "shards(self)",
                "own = tempfile.mkdtemp(dir=shards.name)  # Another rank may be reading its files.",
                f'paths = [f"{{own}}/{{n}}.{cls.kind}" for n in range({count})]',
                "for n, path in enumerate(paths):",
                f"    ids = range({spec.length})[n * {size} :][:{size}]",
                *(f"    {line}" for line in cls._script_writes),
                "return paths",
            ),
            *method("decode(self, i)", *read),
        ]

    def __init__(self, spec: Dataset, reader: Reader) -> None:
        super().__init__(spec, reader)
        self.shards: list[str] = []
        for number, piece in enumerate(_pieces(spec)):
            self.shards.append(os.path.join(reader.folder, f"shard-{number:06}.{self.kind}"))
            self._write(self.shards[-1], piece)

    @staticmethod
    def _write(path: str, samples: range) -> None:
        with open(path, "w") as file:
            file.writelines(json.dumps({"id": sample}) + "\n" for sample in samples)

    def decode(self, number: int) -> Any:
        return self._read(number)


class TarProbe(JsonLinesProbe):
    """Each record is one member, `KEY.id`, as WebDataset lays them out."""

    kind, description = "tar", "tar shards"
    _script_writes = (
        'with tarfile.open(path, "w") as tar:',
        "    for i in ids:",
        '        member = tarfile.TarInfo(f"{i}.id")',
        "        member.size = len(str(i))",
        '        tar.addfile(member, io.BytesIO(b"%d" % i))',
    )

    @staticmethod
    def _write(path: str, samples: range) -> None:
        with tarfile.open(path, "w") as tar:
            for sample in samples:
                member = tarfile.TarInfo(f"{sample:06}.id")
                member.size = len(str(sample))
                tar.addfile(member, io.BytesIO(b"%d" % sample))


def _shard_size(spec: Dataset) -> int:
    return max(spec.piece_size, -(-spec.length // _MOST_SHARDS))


def _pieces(spec: Dataset) -> list[range]:
    """An empty dataset is one empty file."""
    return replace(spec, piece_size=_shard_size(spec)).pieces() or [range(0)]
