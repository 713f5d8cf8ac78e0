"""Digests of samples, part by part, so that a random part does not hide a fixed one."""

from __future__ import annotations

import hashlib
import numbers
from collections.abc import Mapping
from typing import Any, Iterator

_MOST_FIELDS = 16
_DEEPEST = 4
_SCALARS = (str, bytes, numbers.Number, type(None))


def digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=8).hexdigest()


def of_sample(sample: Any) -> dict[str, str]:
    """Such as `{"[0]": ..., "[1]['label']": ...}`."""
    return _digests(_fields(sample))


def of_batch(batch: Any) -> list[dict[str, str]]:
    """A batch whose samples cannot be told apart counts as one sample."""
    if _is_a_list_of_samples(batch):
        return [of_sample(each) for each in batch]
    columns = dict(_fields(batch, is_batch=True))
    lengths = {_length(each) for each in columns.values()}
    if len(lengths) != 1 or None in lengths:
        return [of_sample(batch)]
    return [_digests(zip(columns, row)) for row in zip(*columns.values())]


def _digests(fields: Any) -> dict[str, str]:
    return {name: digest(_as_bytes(value)) for name, value in fields}


def _fields(value: Any, name: str = "", depth: int = 0, is_batch: bool = False) -> Iterator[Any]:
    value = _as_array(value)
    is_column = is_batch and depth > 0 and _is_a_list_of_samples(value, or_tuple=True)
    parts = None if depth >= _DEEPEST or is_column else _parts(value)
    if not parts or len(parts) > _MOST_FIELDS:
        yield name, value
        return
    for suffix, part in parts:
        yield from _fields(part, name + suffix, depth + 1, is_batch)


def _parts(value: Any) -> list[tuple[str, Any]] | None:
    if isinstance(value, Mapping):
        return [(f"[{key!r}]", part) for key, part in value.items()]
    if isinstance(value, (list, tuple)):
        return [(f"[{position}]", part) for position, part in enumerate(value)]
    if isinstance(value, _SCALARS) or hasattr(value, "tobytes") or callable(value):
        return None
    return [(f".{name}", part) for name, part in getattr(value, "__dict__", {}).items()]


def _as_array(value: Any) -> Any:
    """A tensor that cannot become an array, such as one of bfloat16, becomes lists."""
    if not hasattr(type(value), "numpy"):
        return value
    try:
        return (value.detach().cpu() if hasattr(value, "detach") else value).numpy()
    except Exception:
        try:
            return value.tolist()
        except Exception:
            return None


def _as_bytes(value: Any, depth: int = 0) -> bytes:
    """An object that shows nothing of its contents counts as its type, never as its address."""
    value = _as_array(value)
    if getattr(getattr(value, "dtype", None), "kind", None) in ("O", "U", "S"):
        value = value.tolist()  # Otherwise pointers, or the batch's padding, would count.
    if isinstance(value, (bytes, bytearray)):
        return bytes(value)
    if hasattr(type(value), "tobytes"):
        try:
            return bytes(value.tobytes())
        except Exception:  # An image may be decoded only now, and may be damaged.
            return b""
    if isinstance(value, _SCALARS) or hasattr(value, "__fspath__"):
        return ascii(value).encode()
    parts = _parts(value) if depth < _DEEPEST else None
    if not parts:
        return type(value).__name__.encode()
    return b",".join(_as_bytes(part, depth + 1) for _, part in parts)


def _is_a_list_of_samples(value: Any, or_tuple: bool = False) -> bool:
    """Samples are all of one form. The columns of a batch seldom are."""
    if not isinstance(value, (list, tuple) if or_tuple else list):
        return False
    forms = {
        (type(each), getattr(each, "ndim", None), str(getattr(each, "dtype", None)))
        for each in value
    }
    return len(forms) == 1


def _length(column: Any) -> int | None:
    is_sliceable = isinstance(column, (list, tuple)) or getattr(column, "ndim", 0) > 0
    return len(column) if is_sliceable else None
