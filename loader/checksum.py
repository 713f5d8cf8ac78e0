"""A running checksum of a stream's samples, by which a resume knows that it reads the same ones.

It is computed for every batch, so it works on a field of all the samples at once, and takes only
evenly spaced values from anything long. It uses nothing that differs between two runs of a program,
such as an address or the order of a set.
"""

import contextlib
import itertools
import marshal
import sys
import zlib
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Any

import numpy as np

_MAX_DEPTH = 5
_MAX_FIELDS = 16
_MAX_VALUES = 256
_MAX_PARTS = 2000
_SCALARS = (bool, int, float, complex, type(None))


def extend(checksum: int, samples: Sequence[Any]) -> int:
    checksum = zlib.crc32(b"%d" % len(samples), checksum)
    with contextlib.suppress(Exception):  # A sample that cannot be looked into is still delivered.
        for part in itertools.islice(_parts(samples, _MAX_DEPTH), _MAX_PARTS):
            checksum = zlib.crc32(part, checksum)
    return checksum


def _parts(column: Sequence[Any], depth: int) -> Iterator[bytes]:
    kinds = set(map(type, column))
    if len(kinds) > 1:
        for value in column:
            yield from _parts([value], depth)
    elif kinds and depth:
        (kind,) = kinds
        content = _content(column, kind)
        yield b"" if content is None else content
        if content is None:
            for field in _fields(column, kind):
                yield from _parts(field, depth - 1)


def _content(column: Sequence[Any], kind: type) -> bytes | None:
    """The bytes of a column of leaves, or None if its values are containers."""
    if kind in _SCALARS:
        return _marshalled(column)
    if kind in (str, bytes, bytearray):
        return _marshalled([(len(text), _spaced(text, _MAX_VALUES)) for text in column])
    if issubclass(kind, (int, float, str, PurePath)):
        return _marshalled(list(map(str, column)))
    if issubclass(kind, (np.ndarray, np.generic)):
        return b"".join(map(_array_bytes, column))
    if issubclass(kind, getattr(sys.modules.get("torch"), "Tensor", ())):
        return b"".join(map(_tensor_bytes, column))
    return None


def _marshalled(values: Sequence[Any]) -> bytes:
    return marshal.dumps(list(values), 2)  # Later versions depend on reference counts.


def _array_bytes(array: Any) -> bytes:
    if array.size > _MAX_VALUES:
        array = array.flat[:: array.size // _MAX_VALUES | 1]
    if array.dtype.kind in "OVT":  # These hold addresses, or padding.
        return b"%d" % extend(0, [array.tolist()])
    return array.tobytes()  # type: ignore[no-any-return]


def _tensor_bytes(tensor: Any) -> bytes:
    try:
        return _array_bytes(tensor.numpy())
    except (TypeError, RuntimeError):  # numpy lacks its dtype, or it is sparse or has a gradient.
        values = _spaced(tensor.detach().to_dense().flatten(), _MAX_VALUES)
        return _marshalled(values.tolist())


def _fields(column: Sequence[Any], kind: type) -> Iterator[Sequence[Any]]:
    if issubclass(kind, dict):
        for key in sorted(itertools.islice(column[0], 4 * _MAX_FIELDS), key=str):
            yield [dict.get(mapping, key) for mapping in column]
    elif issubclass(kind, (list, tuple)):
        lengths = list(map(len, column))
        yield lengths
        if min(lengths) == max(lengths) <= _MAX_FIELDS:
            yield from zip(*column, strict=True)
        else:
            yield [value for values in column for value in _spaced(values, _MAX_FIELDS)]
    elif hasattr(column[0], "__dict__"):
        yield list(map(vars, column))
    else:
        for name in getattr(kind, "__slots__", ()):
            yield [getattr(value, name, None) for value in column]


def _spaced(values: Any, count: int) -> Any:
    """The step is odd, so that it does not fall on one channel or column of an image."""
    return values if len(values) <= count else values[:: len(values) // count | 1]
