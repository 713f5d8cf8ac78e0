"""Turns samples into one batch of the same structure, by PyTorch's conventions."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

LARGE = 1 << 15
"""An array of at least this many bytes is worth placing in shared memory."""

Allocate = Callable[[tuple[int, ...], np.dtype[Any]], Any]
Field = tuple[Any, ...]


def default_collate(samples: Sequence[Any]) -> Any:
    """Stack arrays and numbers, field by field. Strings and other leaves stay in a sequence."""
    return _collate(samples, ())


def default_convert(sample: Any) -> Any:
    """For `batch_size=None`: the sample as it is, but with plain tuples as lists."""
    if type(sample) in (tuple, list):
        return [default_convert(part) for part in sample]
    if isinstance(sample, tuple) and hasattr(sample, "_fields"):
        return type(sample)(*map(default_convert, sample))
    if isinstance(sample, dict):
        return _same_type_as(sample, {key: default_convert(part) for key, part in sample.items()})
    return sample


def _same_type_as(model: Mapping[Any, Any], content: dict[Any, Any]) -> Any:
    """Convert `content` to the type of `model`, if that type can be built from a dict."""
    if type(model) is not dict:
        with contextlib.suppress(TypeError):
            return type(model)(content)  # type: ignore[call-arg]
    return content


def collate_as_read(samples: Iterable[Any], count: int, allocate: Allocate) -> Any:
    """`default_collate`, but each large array is copied into the batch as soon as it is read.

    The array is still in cache then, and the next sample reuses its memory without page faults.
    """
    stacks: dict[Field, Any] = {}
    stream = iter(samples)
    read = [
        _place(sample, (), 0, count, stacks, allocate) for sample in itertools.islice(stream, 1)
    ]
    if stacks:
        read += (
            _place(sample, (), row, count, stacks, allocate) for row, sample in enumerate(stream, 1)
        )
    else:
        read += stream
    return _collate(read, ())


class _Row:
    """A placeholder for an array that has already been copied into its batch."""

    def __init__(self, stack: Any, row: int) -> None:
        self.stack = stack
        self.row = row

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return self.stack[self.row]


def _place(
    value: Any, field: Field, row: int, count: int, stacks: dict[Field, Any], allocate: Allocate
) -> Any:
    kind = type(value)
    if kind is dict:
        return {
            key: _place(part, (*field, key), row, count, stacks, allocate)
            for key, part in value.items()
        }
    if kind in (tuple, list):
        return [
            _place(part, (*field, key), row, count, stacks, allocate)
            for key, part in enumerate(value)
        ]
    if kind is not np.ndarray:
        return value
    if not row and value.nbytes >= LARGE // 4 and value.dtype.kind in "biufc":
        stacks[field] = allocate((count, *value.shape), value.dtype.newbyteorder("="))
    stack = stacks.get(field)
    if stack is None or value.shape != stack.shape[1:] or value.dtype != stack.dtype:
        return value
    stack[row] = value
    return _Row(stack, row)


def _collate(samples: Sequence[Any], field: Field) -> Any:
    first = samples[0]
    if isinstance(first, (str, bytes)):
        return samples
    if isinstance(first, (np.ndarray, int, float, complex)) or hasattr(first, "__array__"):
        return _stack(samples, field)
    if isinstance(first, (tuple, list, Sequence)):
        _require_equal(list(map(len, samples)), field, "lengths")
        columns = [
            _collate(column, (*field, key)) for key, column in enumerate(zip(*samples, strict=True))
        ]
        return type(first)(*columns) if hasattr(first, "_fields") else columns
    if isinstance(first, Mapping):
        return _collate_mappings(samples, field)
    return samples


def _collate_mappings(samples: Sequence[Any], field: Field) -> Any:
    first = samples[0]
    _require_equal([sample.keys() for sample in samples], field, "keys")
    batch = {key: _collate([sample[key] for sample in samples], (*field, key)) for key in first}
    return _same_type_as(first, batch)


def _stack(samples: Sequence[Any], field: Field) -> Any:
    first = samples[0]
    if type(first) is _Row and all(type(sample) is _Row for sample in samples):
        return first.stack[: len(samples)]
    if not isinstance(first, (np.ndarray, np.generic, int, float, complex)):
        samples = [np.asarray(sample) for sample in samples]
    try:
        return np.array(samples)
    except ValueError:
        _require_equal([np.shape(sample) for sample in samples], field, "shapes")
        raise


def _require_equal(traits: list[Any], field: Field, what: str) -> None:
    if traits.count(traits[0]) < len(traits):
        position = next(at for at, trait in enumerate(traits) if trait != traits[0])
        name = "sample" + "".join(f"[{key!r}]" for key in field)
        raise ValueError(
            f"cannot collate {name}: the {what} differ, {traits[0]} in the batch's "
            f"first sample and {traits[position]} at position {position}"
        )
