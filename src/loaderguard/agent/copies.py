"""Measures copy-on-read: which pages of a large collection a forked worker has made its own.

Reading a Python object changes its reference count, and so copies its page. The consumer notes the
addresses of a sample of each collection's objects. A worker asks the kernel about those pages,
without touching them. So a cache, the batches in flight and the allocator's warm-up never count.
"""

from __future__ import annotations

import gc
import itertools
import random
import sys
import types
from array import array
from typing import Any, Iterator, Sequence

from .. import linux
from ..protocol.records import Copied

_LEAST_ITEMS = 256
_LEAST_BYTES = 8 << 20
_QUICK_ITEMS = 64
_SAMPLED_ITEMS = 4096
_SAMPLED_PARTS = 4
_DEEPEST = 3
_CODE = (type, types.ModuleType, types.FunctionType)


class Collection:
    def __init__(self, name: str, items: Any, most: int) -> None:
        self.name = name
        sizes: dict[int, float] = {}
        sampled = _sample(items, most)
        for item in sampled:
            _measure(item, len(items) / len(sampled), sizes)
        self._addresses, self._sizes = array("Q", sizes), array("d", sizes.values())
        self.size = int(sum(self._sizes))

    def copied(self) -> Copied | None:
        """None if the kernel does not say."""
        is_own = linux.are_unshared(self._addresses)
        if is_own is None:
            return None
        pages = {address // linux.PAGE for address in itertools.compress(self._addresses, is_own)}
        copied = int(sum(itertools.compress(self._sizes, is_own)))
        return Copied(self.name, self.size, copied, len(pages))


def large_collections(objects: dict[str, Any]) -> list[Collection]:
    found: list[Collection] = []
    for name, value in objects.items():
        items = _python_objects_in(value)
        is_part_of_one = any(name.startswith(f"{outer.name}[") for outer in found)
        is_long = len(items) >= _LEAST_ITEMS and not is_part_of_one
        if is_long and Collection(name, items, _QUICK_ITEMS).size >= _LEAST_BYTES:
            found.append(Collection(name, items, _SAMPLED_ITEMS))
    return found


def _python_objects_in(value: Any) -> Any:
    if issubclass(type(value), (list, tuple, dict)):
        return value
    is_array = type(value).__name__ == "ndarray"
    return value.flat if is_array and value.dtype.kind == "O" else ()


def _sample(items: Any, most: int) -> Sequence[Any]:
    # Even steps could fall in with the batch size, and so meet only one worker's items.
    positions = sorted(random.Random(0).sample(range(len(items)), min(most, len(items))))
    if not isinstance(items, dict):
        return [items[at] for at in positions]
    values = iter(dict.values(items))
    gaps = (at - before - 1 for before, at in zip([-1, *positions], positions))
    return [next(itertools.islice(values, gap, None)) for gap in gaps]


def _measure(value: Any, stands_for: float, sizes: dict[int, float], depth: int = 0) -> None:
    """Add, by address, the bytes that a sampled object and its parts stand for."""
    if isinstance(value, _CODE):
        return
    if id(value) in sizes:  # Many items hold this one object.
        sizes[id(value)] = 0.0
        return
    # Reading an array or a long text dirties only the page of its head.
    sizes[id(value)] = stands_for * min(sys.getsizeof(value, 0), linux.PAGE)
    if depth < _DEEPEST:
        for part, share in _some_parts(value):
            _measure(part, stands_for * share, sizes, depth + 1)


def _some_parts(value: Any) -> Iterator[tuple[Any, float]]:
    parts = value if type(value) in (list, tuple) else gc.get_referents(value)
    some = parts[:: max(1, len(parts) // _SAMPLED_PARTS)]
    return ((part, len(parts) / len(some)) for part in some)
