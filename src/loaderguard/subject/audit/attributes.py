"""Walks what an object holds, to find generators, handles and large collections by name."""

from __future__ import annotations

import contextlib
import functools
import gc
import inspect
import itertools
import logging
import sys
import types
from collections import deque
from typing import Any, Iterator

from ..imports import is_in_stdlib

_MOST_OBJECTS = 5000
_MOST_ITEMS = 32
"""Reading every item of a large collection would itself copy it into a worker."""
_DEEPEST = 8
_LEAVES = (str, bytes, int, float, type(None), types.ModuleType, logging.Logger)
_CODE = (
    *(types.FunctionType, types.MethodType, types.BuiltinMethodType),
    *(types.GeneratorType, functools.partial),
)


def walk(roots: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each object, under its shortest name, such as `Images.transform.rng`. No property is run."""
    waiting = deque((name, value, 0) for name, value in roots.items())
    seen: dict[int, Any] = {}
    while waiting and len(seen) < _MOST_OBJECTS:
        name, value, depth = waiting.popleft()
        if issubclass(type(value), _LEAVES) or id(value) in seen:
            continue
        seen[id(value)] = value
        yield name, value
        if depth < _DEEPEST:
            # Another thread may change a collection, and a proxy may raise anything.
            with contextlib.suppress(Exception):
                for inner_name, inner in _held_by(name, value):
                    waiting.append((inner_name, inner, depth + 1))


def _held_by(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    kind = type(value)
    if issubclass(kind, dict):
        items = itertools.islice(dict.items(value), _MOST_ITEMS)
        yield from ((f"{name}[{key!r:.40}]", each) for key, each in items)
    elif issubclass(kind, (list, tuple)):
        first = itertools.islice(value, _MOST_ITEMS)
        yield from ((f"{name}[{at}]", each) for at, each in enumerate(first))
    elif issubclass(kind, type):
        for base in filter(_is_the_users, value.__mro__):
            yield from ((f"{base.__name__}.{key}", each) for key, each in vars(base).items())
    elif issubclass(kind, _CODE):
        yield from _held_by_code(name, value)
    elif kind.__dictoffset__:
        variables = object.__getattribute__(value, "__dict__").items()
        yield from ((f"{name}.{key}", each) for key, each in variables)
        yield name, kind
    elif not issubclass(kind, (set, frozenset, deque)):
        yield from ((name, each) for each in gc.get_referents(value)[:_MOST_ITEMS])


def _held_by_code(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, types.FunctionType):
        yield from _used_by(value)
    elif isinstance(value, functools.partial):
        yield from ((name, each) for each in (value.func, value.args, value.keywords))
    elif isinstance(value, types.GeneratorType):
        variables = inspect.getgeneratorlocals(value).items()
        yield from ((f"{key} in {value.__qualname__}", each) for key, each in variables)
    else:
        yield from ((name, getattr(value, part, None)) for part in ("__self__", "__func__"))


def _used_by(function: Any) -> Iterator[tuple[str, Any]]:
    """Its closure and, for the user's own function, its defaults and the globals that it names."""
    code = function.__code__
    for variable, cell in zip(code.co_freevars, function.__closure__ or ()):
        with contextlib.suppress(ValueError):  # The cell is empty.
            yield f"{variable} in {function.__qualname__}", cell.cell_contents
    if _is_the_users(function):
        yield f"the defaults of {function.__qualname__}", function.__defaults__
        for variable in filter(function.__globals__.__contains__, code.co_names):
            yield f"{function.__module__}.{variable}", function.__globals__[variable]


def _is_the_users(definition: Any) -> bool:
    module = str(definition.__module__)
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return not (is_in_stdlib(file) or "-packages/" in file or module.startswith("loaderguard."))
