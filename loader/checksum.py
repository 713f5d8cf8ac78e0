"""A running checksum of samples or indices, by which a resume knows that it skips the same ones.

It is computed for every batch, so it works on a field of all the samples at once, and takes only
evenly spaced values from anything long. It uses nothing that differs between two runs of a program,
such as an address or the order of a set.
"""

import contextlib
import itertools
import marshal
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import PurePath
from typing import Any

import numpy as np

_MAX_DEPTH = 5
_MAX_FIELDS = 16
_MAX_VALUES = 256
_MAX_PARTS = 2000
_MARSHAL_VERSION = 2
"""The output of later versions depends on reference counts."""
_SCALARS = (bool, int, float, complex, type(None))


def extend(checksum: int, samples: Sequence[Any]) -> int:
    checksum = zlib.crc32(b"%d" % len(samples), checksum)
    with contextlib.suppress(Exception):  # A sample that cannot be looked into is still delivered.
        for part in itertools.islice(_parts(samples, _MAX_DEPTH), _MAX_PARTS):
            checksum = zlib.crc32(part, checksum)
    return checksum


def extend_by_indices(checksum: int, indices: Any) -> int:
    try:
        return zlib.crc32(marshal.dumps(indices, _MARSHAL_VERSION), checksum)
    except (ValueError, BufferError):  # They are not of the built-in types.
        return extend(checksum, indices if type(indices) is list else [indices])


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
        return _joined(column, column[0].size, _flat_arrays, _array_bytes)
    if issubclass(kind, getattr(sys.modules.get("torch"), "Tensor", ())):
        return _joined(column, column[0].numel(), _flat_tensors, _tensor_bytes)
    return None


def _joined(
    column: Sequence[Any],
    first_size: int,
    join: Callable[[Sequence[Any]], Any],
    to_bytes: Callable[[Any, int], bytes],
) -> bytes:
    """Small arrays are quicker to join first than to look at one by one."""
    if first_size <= _MAX_VALUES:
        with contextlib.suppress(TypeError, ValueError, RuntimeError):  # They are too unlike.
            return to_bytes(join(column), _MAX_VALUES * len(column))
    return b"".join(to_bytes(value, _MAX_VALUES) for value in column)


def _flat_arrays(column: Sequence[Any]) -> Any:
    return np.concatenate(column, axis=0 if column[0].ndim == 1 else None)


def _flat_tensors(column: Sequence[Any]) -> Any:
    torch = sys.modules["torch"]
    return torch.cat(column) if column[0].ndim else torch.stack(column)


def _marshalled(values: Sequence[Any]) -> bytes:
    return marshal.dumps(list(values), _MARSHAL_VERSION)


def _array_bytes(array: Any, count: int) -> bytes:
    if array.size > count:
        array = array.flat[:: array.size // count | 1]
    if array.dtype.kind in "OVT":  # These hold addresses, or padding.
        return b"%d" % extend(0, [array.tolist()])
    return array.tobytes()  # type: ignore[no-any-return]


def _tensor_bytes(tensor: Any, count: int) -> bytes:
    try:
        return _array_bytes(tensor.numpy(), count)
    except (TypeError, RuntimeError):  # numpy lacks its dtype, or it is sparse or has a gradient.
        values = tensor.detach().coalesce() if tensor.is_sparse else tensor.detach()
        if values.layout is not sys.modules["torch"].strided:
            values = values.values()
        return _marshalled(_spaced(values.flatten(), count).tolist())


def _fields(column: Sequence[Any], kind: type) -> Iterator[Sequence[Any]]:
    if issubclass(kind, dict):
        for key in sorted(itertools.islice(column[0], 4 * _MAX_FIELDS), key=str):
            yield [dict.get(mapping, key) for mapping in column]
    elif issubclass(kind, (list, tuple)):
        if len(set(map(len, column))) == 1 and len(column[0]) <= _MAX_FIELDS:
            yield from zip(*column, strict=True)
        else:
            yield list(map(len, column))
            yield [value for values in column for value in _spaced(values, _MAX_FIELDS)]
    elif hasattr(column[0], "__dict__"):
        yield list(map(vars, column))
    else:
        for name in getattr(kind, "__slots__", ()):
            yield [getattr(value, name, None) for value in column]


def _spaced(values: Any, count: int) -> Any:
    """The step is odd, so that it does not fall on one channel or column of an image."""
    return values if len(values) <= count else values[:: len(values) // count | 1]
