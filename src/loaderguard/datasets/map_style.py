"""A dataset with `__len__` and `__getitem__`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import Any

from ..core.options import Options
from .base import Probe, method
from .spec import Dataset


class MapProbe(Probe):
    kind, description = "map", "map-style datasets"
    is_indexed = has_an_order = True

    @staticmethod
    def script(spec: Dataset, options: Options, worker: str | None, read: list[str]) -> list[str]:
        length = method("__len__(self)", f"return {spec.length}")
        batched = method(
            "__getitems__(self, indices)", "return [self[i] for i in self.callback(indices)]"
        )
        return [*length, *method("__getitem__(self, i)", *read), *(batched if spec.batched else ())]

    def __len__(self) -> int:
        return self._spec.length

    def __getitem__(self, index: int) -> Any:
        return self._read(range(len(self))[operator.index(index)])

    @property
    def __getitems__(self) -> Callable[[Iterable[int]], list[Any]]:
        if not self._spec.batched:
            raise AttributeError("__getitems__")
        return self._read_together

    def _read_together(self, indices: Iterable[int]) -> list[Any]:
        self._reader.call_hook("__getitems__")
        return [self[index] for index in indices]
