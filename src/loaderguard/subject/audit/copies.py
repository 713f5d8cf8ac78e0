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

from ... import linux
from .attributes import walk
from .events import Copied

_LEAST_ITEMS = 256
_LEAST_BYTES = 8 << 20
_SAMPLED_ITEMS = 4096
_SAMPLED_PARTS = 4
_DEEPEST = 3
_CODE = (type, types.ModuleType, types.FunctionType)


class Collection:
    def __init__(self, name: str, items: Any) -> None:
        self.name = name
        sizes: dict[int, float] = {}
        sampled = _sample(items, _SAMPLED_ITEMS)
        for each in sampled:
            _measure(each, len(items) / len(sampled), sizes)
        self._addresses, self._sizes = array("Q", sizes), array("d", sizes.values())
        self.size = int(sum(self._sizes))

    def copied(self, reads: int) -> Copied | None:
        """None if the kernel does not say."""
        is_own = linux.are_unshared(self._addresses)
        if is_own is None:
            return None
        pages = {each // linux.PAGE for each in itertools.compress(self._addresses, is_own)}
        copied = int(sum(itertools.compress(self._sizes, is_own)))
        return Copied(self.name, self.size, copied, len(pages), reads)


def large_collections(roots: dict[str, Any]) -> list[Collection]:
    found: list[Collection] = []
    for name, each in walk(roots):
        items = _python_objects_in(each)
        is_part_of_one = any(name.startswith(f"{outer.name}[") for outer in found)
        if len(items) >= _LEAST_ITEMS and not is_part_of_one:
            collection = Collection(name, items)
            found += [collection] if collection.size >= _LEAST_BYTES else []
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
    return ((each, len(parts) / len(some)) for each in some)
