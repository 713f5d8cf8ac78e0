"""Writes a sample's id into an array leaf and a text leaf, and finds both again in any batch."""

from __future__ import annotations

import array
import functools
import itertools
import numbers
import operator
from collections import deque
from collections.abc import Mapping
from typing import Any, Iterator

from ..core.descriptions import axes_of, form_of
from ..datasets.spec import Dataset
from ..protocol.events import Batch, Decoding
from ..protocol.folder import RunFolder
from ..protocol.samples import FIRST, LAST, id_in

MAX_DEPTH = 12
_LEAVES_PER_EVENT = 1000


class Record(dict):  # type: ignore[type-arg]
    """A dict whose first parameter is not the mapping, so `type(sample)(fields)` is empty."""

    def __init__(self, source: Any = None, **fields: Any) -> None:
        super().__init__(**fields)


def optional_numpy() -> Any:
    try:
        import numpy
    except ImportError:
        return None
    return numpy


def array_leaf(spec: Dataset, sample: int, numpy: Any) -> Any:
    width = spec.array_bytes // 8
    if numpy is None:
        return array.array("q", [FIRST + sample]) * width
    return numpy.full(width, FIRST + sample, dtype="int64")


def text_leaf(spec: Dataset, sample: int) -> str:
    return f"sample {sample};".ljust(spec.text_bytes, ".")


def is_in(memory: bytes) -> bool:
    """Whether raw memory holds an array leaf."""
    return any(
        FIRST <= number <= LAST for number in array.array("q", memory[: len(memory) // 8 * 8])
    )


def assemble(spec: Dataset, values: Any, text: str) -> Any:
    if spec.structure == "array":
        return values
    if spec.structure == "text":
        return text
    if spec.structure == "tuple":
        return values, text
    if spec.structure == "subclass":
        return Record(values=values, name=text)
    if spec.structure == "nested":
        return {"input": {"views": [values]}, "about": {"name": text}}
    return {"values": values, "name": text}


def decode(batch: Any, spec: Dataset, folder: RunFolder) -> Batch:
    runs: list[list[float]] = []
    texts: list[int | None] = []
    width = spec.array_bytes // 8
    for number, leaf in enumerate(_leaves(batch, width, 0), 1):
        if number % _LEAVES_PER_EVENT == 0:
            folder.emit(Decoding())
        if isinstance(leaf, str):
            sample = id_in(leaf)
            if sample is not None:
                texts.append(sample if leaf == text_leaf(spec, sample) else None)
            continue
        for value, count in leaf:
            if runs and runs[-1][0] == value:
                runs[-1][1] += count
            else:
                runs.append([value, count])
    arrays: list[int | None] = []
    for value, count in runs:
        whole, partial = divmod(int(count), width)
        arrays += [int(value) - FIRST] * whole + ([None] if partial else [])
    try:
        form, axes = form_of(batch, len(arrays or texts)), axes_of(batch)
    except Exception:  # The batch only looks like an array or a mapping.
        form, axes = type(batch).__name__, None
    return Batch(arrays, texts, None if arrays or texts else repr(batch)[:200], form, axes)


def _leaves(value: Any, width: int, depth: int) -> Iterator[Any]:
    """Each leaf is a string, or for numbers a list of (value, repeats)."""
    if isinstance(value, (str, bytes)):
        yield value if isinstance(value, str) else value.decode("latin-1")
    elif isinstance(value, numbers.Real) or _is_list_of_numbers(value):
        flat: Any = [value] if isinstance(value, numbers.Real) else value
        runs = [(v, sum(1 for _ in run)) for v, run in itertools.groupby(flat)]
        yield _without_padding(runs, (len(flat),), width)
    elif depth < MAX_DEPTH and not callable(value):
        if hasattr(value, "__array__") and not isinstance(value, Mapping):
            value = as_array(value)
            if value.dtype.kind in "iuf":
                yield _without_padding(_runs(value.reshape(-1)), value.shape, width)
                return
            value = value.reshape(-1).tolist()
        for part in parts_of(value):
            yield from _leaves(part, width, depth + 1)


def _is_list_of_numbers(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return all(isinstance(item, numbers.Real) for item in value)
    return isinstance(value, array.array)


def _without_padding(
    runs: list[tuple[float, int]], shape: tuple[int, ...], width: int
) -> list[tuple[float, int]]:
    """A row that is longer than a sample may be padded with that sample's own value.

    A row is one index of the first axis. A flat array is one row, unless it joins several samples.
    """
    runs = [(value, count) for value, count in runs if FIRST <= value <= LAST]
    is_one_row = len(shape) == 1 and len(runs) == 1
    row = functools.reduce(operator.mul, shape if is_one_row else shape[1:], 1)
    if row <= width:
        return runs
    return [(value, n if n < width else -(-n // row) * width) for value, n in runs]


def as_array(value: Any) -> Any:
    if hasattr(value, "cpu") and hasattr(value, "detach"):
        value = value.detach().cpu().numpy()
    return optional_numpy().asarray(value)


def _runs(flat: Any) -> list[tuple[float, int]]:
    if not flat.size:
        return []
    starts = [0, *((flat[1:] != flat[:-1]).nonzero()[0] + 1).tolist()]
    runs = zip(flat[starts].tolist(), starts, [*starts[1:], flat.size])
    return [(value, end - start) for value, start, end in runs]


def parts_of(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        return list(value.values())
    if isinstance(value, (list, tuple, deque)):
        return list(value)
    names = [*getattr(value, "__dict__", ()), *getattr(type(value), "__slots__", ())]
    return [getattr(value, name, None) for name in names if not name.startswith("__")]


def from_second(batch: Batch, length: int) -> Batch:
    """The second dataset's ids follow the first's. To its own loader, the first's are foreign."""

    def swapped(ids: list[int | None]) -> list[int | None]:
        return [
            sample if sample is None or sample >= 2 * length else (sample + length) % (2 * length)
            for sample in ids
        ]

    return Batch(swapped(batch.arrays), swapped(batch.texts), batch.shown)
