"""A dataset with `__iter__` alone, which splits its samples among the workers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..core.options import Options
from .base import Probe, method
from .spec import Dataset


class IterableProbe(Probe):
    kind, description = "iterable", "iterable datasets"
    has_an_order = True

    @staticmethod
    def worker_shares(spec: Dataset, options: Options) -> list[Sequence[int]]:
        return [spec.share_of(n, options.num_workers) for n in range(max(1, options.num_workers))]

    @staticmethod
    def most_short_batches(options: Options) -> int:
        return max(1, options.num_workers)

    @staticmethod
    def lost_with(spec: Dataset, options: Options, sample: int) -> Sequence[int]:
        """The error ends that worker's generator."""
        shares = IterableProbe.worker_shares(spec, options)
        return [each for share in shares if sample in share for each in share if each >= sample]

    @staticmethod
    def script(spec: Dataset, options: Options, worker: str | None, read: list[str]) -> list[str]:
        share, workers = f"range({spec.length})", options.num_workers
        if worker and workers > 1:
            shares = f"{IterableProbe.worker_shares(spec, options)}[{worker}]"
            share = shares if spec.shares else f"range({worker}, {spec.length}, {workers})"
        one_pass = f"(self.read(i) for i in {share})"
        methods = method("__iter__(self)", f"return {one_pass}")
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
        for sample in self._spec.share_of(*self._reader.worker_info()):
            yield self._read(sample)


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
