"""Dataclass fields with their limits, and dataclasses as JSON.

The limits are only recorded here, because the subject has no validation library.
`files/schema.py` enforces them on what users type.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
from collections.abc import Mapping
from typing import Any


class StrEnum(str, enum.Enum):
    """What `enum.StrEnum` is from Python 3.11 on."""

    def __str__(self) -> str:
        return str(self.value)


def one_of(default: str, *others: str, **facts: Any) -> Any:
    return dataclasses.field(default=default, metadata={"choices": (default, *others), **facts})


def between(low: float, high: float, *, default: Any, **facts: Any) -> Any:
    """On a tuple, the limits hold for each element."""
    return dataclasses.field(default=default, metadata={"range": (low, high), **facts})


def flag(**facts: Any) -> Any:
    return dataclasses.field(default=False, metadata=facts)


def non_defaults(spec: Any) -> dict[str, Any]:
    defaults = _defaults_of(spec.__class__)
    return {name: value for name, value in vars(spec).items() if value != defaults[name]}


@functools.lru_cache(maxsize=None)
def _defaults_of(kind: Any) -> dict[str, Any]:
    return {field.name: field.default for field in dataclasses.fields(kind)}


def as_json(value: Any) -> Any:
    """Dataclasses, enums and tuples as the dicts, strings and lists that JSON and xdist carry."""
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, str):  # A file name that is not UTF-8 gives lone surrogates.
        return value.encode(errors="backslashreplace").decode()
    if dataclasses.is_dataclass(value):
        return {f.name: as_json(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [as_json(item) for item in value]
    return value
