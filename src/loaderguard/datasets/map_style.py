"""A dataset with `__len__` and `__getitem__`."""

from __future__ import annotations

import operator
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
        return [*length, *method("__getitem__(self, i)", *read)]

    def __len__(self) -> int:
        return self._spec.length

    def __getitem__(self, index: int) -> Any:
        return self._read(range(len(self))[operator.index(index)])
