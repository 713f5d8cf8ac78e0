"""Turns samples and batches into bytes to digest, field by field.

A sample gives the same bytes before a default collate function as its row does after it. A random
field does not hide a fixed one, as each is digested alone.
"""

from __future__ import annotations

import itertools
import struct
import sys
from array import array
from collections.abc import Mapping
from typing import Any, Dict, Iterator, List, Sequence
from zlib import adler32, crc32

from .memory import is_array, memory_of, memory_of_all, shape_of

Columns = Dict[str, List[bytes]]
"""For each field, the bytes of each sample."""

WHOLE_BYTES = 1024
"""A longer value is known by its start, and by words from all over it."""
OPAQUE = b"\0an object of the type "
_START_BYTES = 128
_WORDS = 32
_MOST_FIELDS = 16
_MOST_ITEMS = 32
_DEEPEST = 4
_SCALARS = (str, bytes, int, float)
_INTEGER, _FLOAT = struct.Struct("q").pack, struct.Struct("d").pack


def packed(column: Sequence[bytes]) -> str:
    return array("I", [*map(crc32, column)]).tobytes().hex()


def whole_digests(columns: Columns) -> list[int]:
    """A signed 64-bit number for each sample."""
    joined = map(b"".join, zip(*columns.values()))
    return [(crc32(data) << 32 | adler32(data)) - (1 << 63) for data in joined]


def of_samples(samples: Sequence[Any]) -> Columns:
    fields = itertools.islice(_columns_of(samples, "", 0), _MOST_FIELDS)
    return {name: _column(values) for name, values in fields}


def _column(values: Sequence[Any]) -> list[bytes]:
    if {*map(type, values)} == {int} and max(map(abs, values)) < 1 << 63:
        return [*map(_INTEGER, values)]
    memories = memory_of_all(values)
    if memories is None:
        return [*map(bytes_of, values)]
    return [
        *map(memoryview.tobytes if max(map(len, memories)) <= WHOLE_BYTES else _excerpt, memories)
    ]


def _columns_of(values: Sequence[Any], name: str, depth: int) -> Iterator[tuple[str, Any]]:
    first, kinds = values[0], set(map(type, values))
    if depth >= _DEEPEST or len(kinds) > 1:
        yield name, values
    elif isinstance(first, (list, tuple)):
        is_a_sequence = isinstance(first, list) and len(set(map(type, first[:_MOST_ITEMS]))) == 1
        if (is_a_sequence and depth) or len(first) > _MOST_FIELDS or len({*map(len, values)}) > 1:
            yield name, values
            return
        for position, column in enumerate(zip(*values)):
            yield from _columns_of(column, f"{name}[{position}]", depth + 1)
    elif _items_of(first):
        tables = [_items_of(value) or {} for value in values]
        for key in itertools.islice(tables[0], _MOST_FIELDS):
            column = tuple(table.get(key) for table in tables)
            yield from _columns_of(column, _field_name(name, key), depth + 1)
    else:
        yield name, values


def leaves_of(batch: Any, name: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """The arrays of a batch, and its lists of strings."""
    if is_array(batch) or depth > _DEEPEST:
        yield name, batch
    elif isinstance(batch, (list, tuple)):
        if not batch or (isinstance(batch[0], _SCALARS) and isinstance(batch[-1], _SCALARS)):
            yield name, batch
            return
        # A collated list of tokens has a tensor for each position, and all of it is sampled.
        step = len(batch) // _MOST_FIELDS + 1
        for position in range(0, len(batch), step):
            yield from leaves_of(batch[position], f"{name}[{position}]", depth + 1)
    else:
        for key, part in itertools.islice((_items_of(batch) or {}).items(), _MOST_FIELDS):
            yield from leaves_of(part, _field_name(name, key), depth + 1)


def of_batch(batch: Any, size: int | None = None) -> Columns:
    """The rows of those fields that have `size` of them. By default, all fields must agree."""
    leaves = [*itertools.islice(leaves_of(batch), 2 * _MOST_FIELDS)]
    lengths = [length_of(leaf) for _, leaf in leaves]
    if size is None and len(set(lengths)) == 1:
        size = lengths[0]
    rows = ((name, _rows(leaf, size)) for (name, leaf), n in zip(leaves, lengths) if n == size)
    return {name: column for name, column in rows if column} if size else {}


def is_a_list_of_samples(batch: Any, size: int | None) -> bool:
    """Samples are all of one form. The fields of a batch seldom are."""
    if type(batch) is not list or len(batch) < 2 or size not in (None, len(batch)):
        return False
    forms = {(type(x), getattr(x, "ndim", None), str(getattr(x, "dtype", ""))) for x in batch}
    return len(forms) == 1


def length_of(leaf: Any) -> int:
    if is_array(leaf):
        return sum(shape_of(leaf)[:1])
    return len(leaf) if isinstance(leaf, (list, tuple)) else 0


def _rows(leaf: Any, size: Any) -> list[bytes]:
    if not is_array(leaf) or _has_text_or_objects(leaf):
        return [bytes_of(value) for value in (leaf.tolist() if is_array(leaf) else leaf)]
    memory = memory_of(leaf)
    if memory is None:
        return []
    if not isinstance(memory, memoryview):
        return [_excerpt(row) for row in memory]
    width = len(memory) // size
    if width <= WHOLE_BYTES:
        return list(struct.unpack(f"{width}s" * size, memory))
    numpy = sys.modules.get("numpy")
    if numpy is None:
        return [_excerpt(memory[at : at + width]) for at in range(0, len(memory), width)]
    starts = numpy.ndarray((size, _START_BYTES // 8), "u8", memory, 0, (width, 8))
    spread = numpy.ndarray((size, width // 8), "u8", memory, 0, (width, 8))[:, :: _step(width // 8)]
    excerpts = numpy.concatenate([starts, spread], axis=1)
    return list(struct.unpack(f"{8 * excerpts.shape[1]}s" * size, excerpts.tobytes()))


def bytes_of(value: Any, depth: int = 0) -> bytes:
    """An object that shows nothing of its contents counts as its type, never as its address."""
    kind = type(value)
    if kind is int:
        return _INTEGER(value) if value.bit_length() < 64 else b"%x" % value
    if kind is float:
        return _FLOAT(value)
    if issubclass(kind, str):
        value = value if len(value) <= 16 * WHOLE_BYTES else value[:: len(value) // WHOLE_BYTES]
        return _excerpt(memoryview(value.encode("utf-8", "surrogatepass")))
    if kind is memoryview:
        return _excerpt(value.cast("B")) if value.c_contiguous else b""
    if is_array(value):
        if _has_text_or_objects(value):
            return bytes_of(value.reshape(-1)[:_MOST_ITEMS].tolist(), depth)
        memory = memory_of(value)
        return kind.__name__.encode() if memory is None else _excerpt(memory)
    if issubclass(kind, (bytes, bytearray)):
        return _excerpt(memoryview(value))
    if kind is bool:
        return bytes([value])
    if issubclass(kind, (int, range)) or kind.__module__.startswith("pathlib"):
        return str(value).encode("utf-8", "surrogatepass")
    return _of_container(value, depth) if depth < _DEEPEST else b""


def _of_container(value: Any, depth: int) -> bytes:
    if isinstance(value, (list, tuple)):
        if value and type(value[0]) in (int, float):
            try:
                numbers = array("q" if type(value[0]) is int else "d", value[:4096])
                return _excerpt(memoryview(numbers).cast("B"))
            except (TypeError, OverflowError):
                pass
        parts = [*value[:: len(value) // _MOST_ITEMS + 1], len(value)]
    else:
        items = _items_of(value)
        if not items:
            return (
                OPAQUE + type(value).__name__.encode()
                if items is None and value is not None
                else b""
            )
        parts = [*itertools.islice(items.values(), _MOST_FIELDS)]
    return b",".join(bytes_of(part, depth + 1) for part in parts)


def _excerpt(memory: Any) -> bytes:
    if memory.nbytes <= WHOLE_BYTES:
        return bytes(memory.tobytes())
    if not isinstance(memory, memoryview):
        return bytes(memory.flat[:: _step(memory.size)].tobytes())
    words = len(memory) // 8
    spread = memory[: words * 8].cast("Q")[:: _step(words)]
    return memory[:_START_BYTES].tobytes() + spread.tobytes()


def _step(count: int) -> int:
    """An odd step does not fall in with the width of an image."""
    return count // _WORDS | 1


def _items_of(value: Any) -> Mapping[Any, Any] | None:
    """Only what the object stores is read, as its own methods may compute or load a field."""
    kind = type(value)
    if kind is dict:
        return value  # type: ignore[no-any-return]
    if issubclass(kind, dict):
        return dict(itertools.islice(dict.items(value), _MOST_FIELDS))
    if not kind.__dictoffset__ or is_array(value) or callable(value):
        return None
    attributes: dict[str, Any] = object.__getattribute__(value, "__dict__")
    inner = attributes.get("data")
    return inner if issubclass(kind, Mapping) and type(inner) is dict else attributes


def _has_text_or_objects(value: Any) -> bool:
    """Otherwise pointers, or the padding of a batch's strings, would be digested."""
    return type(value).__module__ == "numpy" and value.dtype.kind in "OUST"


def _field_name(name: str, key: Any) -> str:
    return f"{name}[{key!r:.40}]" if isinstance(key, (str, int)) else f"{name}[?]"
