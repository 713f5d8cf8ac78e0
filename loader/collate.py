"""Turns a list of samples into one batch of the same structure."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np


def default_collate(samples: Sequence[Any]) -> Any:
    """Stack arrays and numbers, field by field. Any other leaf becomes a list."""
    return _collate(samples, "sample")


def _collate(samples: Sequence[Any], field: str) -> Any:
    first = samples[0]
    if isinstance(first, (str, bytes)):
        return list(samples)
    if isinstance(first, (int, float, complex)) or hasattr(first, "__array__"):
        return _stack(samples, field)
    if isinstance(first, Mapping):
        _require_alike([sorted(map(repr, sample)) for sample in samples], field, "keys")
        return {
            key: _collate([sample[key] for sample in samples], f"{field}[{key!r}]") for key in first
        }
    if isinstance(first, Sequence):
        _require_alike([len(sample) for sample in samples], field, "lengths")
        columns = [
            _collate(column, f"{field}[{position}]")
            for position, column in enumerate(zip(*samples, strict=True))
        ]
        return type(first)(*columns) if hasattr(first, "_fields") else columns
    return list(samples)


def _stack(samples: Sequence[Any], field: str) -> Any:
    arrays = [np.asarray(sample) for sample in samples]
    _require_alike([array.shape for array in arrays], field, "shapes")
    return np.stack(arrays)


def _require_alike(traits: list[Any], field: str, what: str) -> None:
    for position, trait in enumerate(traits):
        if trait != traits[0]:
            raise ValueError(
                f"cannot collate {field}: the {what} differ, {traits[0]} in the batch's "
                f"first sample and {trait} at position {position}"
            )
