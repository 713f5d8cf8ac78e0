"""Turns samples into one batch of the same structure, by PyTorch's conventions."""

import contextlib
import copy
from collections import UserDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

LARGE = 1 << 15
"""An array of at least this many bytes is worth placing in shared memory."""

Allocate = Callable[[tuple[int, ...], np.dtype[Any]], Any]
Field = tuple[Any, ...]
_PLAIN = {np.ndarray, bool, int, float, complex, *np.sctypeDict.values()}


def default_collate(samples: Sequence[Any]) -> Any:
    """Stack arrays and numbers, field by field. Strings and other leaves stay in a sequence.

    Samples that numpy could stack only by changing a value raise ValueError.
    """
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
    """Put `content` in a mapping like `model`, or leave it a dict if that would lose a key."""
    if type(model) is dict:
        return content
    result: Any
    with contextlib.suppress(TypeError):
        if isinstance(model, (dict, UserDict)):
            # A copy keeps the attributes, and does not depend on what the constructor takes.
            result = copy.copy(model)
            attributes = getattr(result, "__dict__", {})
            for key, value in content.items():
                if key in attributes and attributes[key] is model[key]:
                    attributes[key] = value  # The class shows its items as attributes too.
                result[key] = value
        else:
            result = type(model)(content)  # type: ignore[call-arg]
        if list(result) == list(content):
            return result
    return content


def collate_as_read(samples: Iterable[Any], count: int, allocate: Allocate) -> Any:
    """`default_collate`, but each large array is copied into the batch as soon as it is read.

    The array is still in cache then, and the next sample reuses its memory without page faults.
    """
    if not count:
        raise ValueError("cannot collate a batch with no samples")
    stacks: dict[Field, Any] = {}
    stream = iter(samples)
    first = next(stream)
    placed = _place(first, (), 0, count, stacks, allocate)
    if not stacks:
        return _collate([first, *stream], ())
    rest = (
        _place(sample, (), row, count, stacks, allocate) for row, sample in enumerate(stream, 1)
    )
    return _collate([placed, *rest], ())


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
        if len(set(map(type, samples))) > 1:
            _require_equal(list(map(_structure, samples)), field, "structures")
        _require_equal(list(map(len, samples)), field, "lengths")
        columns = [
            _collate(column, (*field, key)) for key, column in enumerate(zip(*samples, strict=True))
        ]
        return type(first)(*columns) if hasattr(first, "_fields") else columns
    if isinstance(first, Mapping):
        return _collate_mappings(samples, field)
    return samples


def _structure(value: Any) -> str:
    """A string or a mapping has a length too, but to split it like a sequence would damage it."""
    is_sequence = isinstance(value, (Sequence, np.ndarray)) and not isinstance(value, (str, bytes))
    return "sequence" if is_sequence else type(value).__name__


def _collate_mappings(samples: Sequence[Any], field: Field) -> Any:
    first = samples[0]
    _require_equal([sample.keys() for sample in samples], field, "keys")
    batch = {key: _collate([sample[key] for sample in samples], (*field, key)) for key in first}
    return _same_type_as(first, batch)


def _stack(samples: Sequence[Any], field: Field) -> Any:
    kinds = set(map(type, samples))
    if kinds == {_Row}:
        return samples[0].stack[: len(samples)]
    stack: Callable[[Any], Any] = np.array
    if not kinds <= _PLAIN:
        samples = [np.asanyarray(sample) for sample in samples]
        stack = _stacker_for(set(map(type, samples)))
    try:
        batch = stack(samples)
    except ValueError:
        _require_equal([np.shape(sample) for sample in samples], field, "shapes")
        raise
    # numpy promotes to an integer or a narrow float only where that is exact.
    is_exact = batch.dtype.kind in "biu" or batch.dtype.char in "efF" or kinds == {float}
    if not is_exact:
        _require_same_values(samples, batch.dtype, field)
    return batch


def _stacker_for(kinds: set[type[Any]]) -> Callable[[Any], Any]:
    """`np.array` would drop what a subclass adds, such as a mask or a unit."""
    subclasses = kinds - {np.ndarray}
    if any(issubclass(kind, np.ma.MaskedArray) for kind in subclasses):
        return np.ma.stack
    if any(kind.__array_function__ is not np.ndarray.__array_function__ for kind in subclasses):
        return np.stack
    return np.array


def _require_same_values(samples: Sequence[Any], dtype: np.dtype[Any], field: Field) -> None:
    arrays = list(map(np.asarray, samples))
    if not all(array.dtype == dtype or _converts_exactly(array, dtype) for array in arrays):
        found = ", ".join(dict.fromkeys(str(array.dtype) for array in arrays))
        raise ValueError(
            f"cannot collate {_name(field)}: the types differ ({found}), "
            f"and stacking them as {dtype} would change a value"
        )


def _converts_exactly(values: Any, dtype: np.dtype[Any]) -> bool:
    if values.dtype.kind not in "biufc" or dtype.kind not in "fc":
        return bool(values.dtype.kind == dtype.kind)
    if values.dtype.kind not in "iu" or values.itemsize < 8:
        return True
    # Python compares an integer with a float exactly, where numpy would round it first.
    large = values[np.abs(values.astype(float)) >= 2**53]
    return bool(large.astype(dtype).tolist() == large.tolist())


def _require_equal(traits: list[Any], field: Field, what: str) -> None:
    if traits.count(traits[0]) < len(traits):
        position = next(at for at, trait in enumerate(traits) if trait != traits[0])
        raise ValueError(
            f"cannot collate {_name(field)}: the {what} differ, {traits[0]} in the batch's "
            f"first sample and {traits[position]} at position {position}"
        )


def _name(field: Field) -> str:
    return "sample" + "".join(f"[{key!r}]" for key in field)
