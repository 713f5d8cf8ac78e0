"""A dataset with `__len__` and `__getitem__`."""

from __future__ import annotations

import operator
from typing import Any

from .base import Probe


class MapProbe(Probe):
    kind, description = "map", "map-style datasets"
    is_indexed = has_an_order = True

    def __len__(self) -> int:
        return self._spec.length

    def __getitem__(self, index: int) -> Any:
        return self._read(range(len(self))[operator.index(index)])
