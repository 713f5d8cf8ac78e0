"""A dataset with `__iter__` alone, which may split its samples among the workers."""

from __future__ import annotations

import random
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..core.options import Options
from .base import Probe, method, noted_block
from .spec import Dataset


class IterableProbe(Probe):
    kind, description = "iterable", "iterable datasets"
    has_an_order = can_replace_map = True

    @staticmethod
    def worker_shares(spec: Dataset, options: Options) -> list[Sequence[int]]:
        workers = range(max(1, options.num_workers) if spec.splits else 1)
        return [spec.share_of(worker, options.num_workers) for worker in workers]

    @staticmethod
    def most_short_batches(options: Options) -> int:
        return max(1, options.num_workers)

    @staticmethod
    def lost_with(spec: Dataset, options: Options, sample: int) -> Sequence[int]:
        """The error ends that worker's generator."""
        shares = IterableProbe.worker_shares(spec, options)
        return [
            number for share in shares if sample in share for number in share if number >= sample
        ]

    @staticmethod
    def script(spec: Dataset, options: Options, worker: str | None, read: list[str]) -> list[str]:
        share, workers = f"range({spec.length})", options.num_workers
        if worker and workers > 1 and spec.splits:
            shares = f"{IterableProbe.worker_shares(spec, options)}[{worker}]"
            share = shares if spec.shares else f"range({worker}, {spec.length}, {workers})"
        if spec.splits_by_rank:
            ranks = options.world_size
            share += f'[: len({share}) // {ranks} * {ranks}][int(os.environ["RANK"]) :: {ranks}]'
        if spec.shuffles == "each-pass":
            share = f"sorted({share}, key=lambda _: os.urandom(4))"
        one_pass = f"(self.read(i) for i in {share})"
        count = ["self.epoch += 1"] if spec.counts_epochs else []
        methods = method("__iter__(self)", *count, f"return {one_pass}")
        if spec.has_finally == "pass":
            methods = method("__iter__(self)", *count, *noted_block(f"yield from {one_pass}"))
        if spec.ends_late:
            late = f"time.sleep({spec.slow_seconds:g})"
            methods = method("__iter__(self)", f"yield from {one_pass}", late)
        if spec.rewinds:
            methods = [
                *method("__iter__(self)", f"self.rest = {one_pass}", "return self"),
                *method(
                    "__next__(self)",
                    "for sample in self.rest:",
                    "    return sample",
                    "iter(self)  # It starts over if it is asked again.",
                    "raise StopIteration",
                ),
            ]
        return [*methods, *method("read(self, i)", *read)]

    def __iter__(self) -> Iterator[Any]:
        return _Rewinding(self._one_pass) if self._spec.rewinds else self._one_pass()

    def _one_pass(self) -> Iterator[Any]:
        share: Sequence[int] = self._spec.share_of(*self._reader.worker_info())
        if self._spec.splits_by_rank:
            rank, ranks = self._reader.rank_info()
            share = share[: len(share) // ranks * ranks][rank::ranks]
        if self._spec.shuffles == "each-pass":
            share = random.Random().sample(share, len(share))
        if self._spec.counts_epochs:
            self._number_of_epoch += 1
        with self._block("pass"):
            for sample in share:
                yield self._read(sample)
        if self._spec.ends_late:
            time.sleep(self._spec.slow_seconds)


class _Rewinding:
    def __init__(self, one_pass: Callable[[], Iterator[Any]]) -> None:
        self._one_pass = one_pass
        self._samples = one_pass()

    def __iter__(self) -> _Rewinding:
        return self

    def __next__(self) -> Any:
        try:
            return next(self._samples)
        except StopIteration:
            self._samples = self._one_pass()
            raise
