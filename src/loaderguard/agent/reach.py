"""Finds what a dataset's reading code can reach, without running any of that code.

An attribute is followed only if the bytecode on the way names it. So a counter that no read looks
at is not taken for a setting, and a dataset that holds its whole trainer costs little.
"""

from __future__ import annotations

import contextlib
import ctypes
import dis
import functools
import gc
import inspect
import itertools
import logging
import os
import sys
import types
from collections import deque
from typing import Any, FrozenSet, Iterator, NamedTuple
from zlib import crc32

from .digests import bytes_of
from .memory import is_array, shape_of

Names = FrozenSet[str]
_Held = Iterator["tuple[str, Any]"]

LARGE = 16
"""A collection with so many items is data. A smaller one is a setting, or holds transforms."""
_MOST_OBJECTS = 1000
_DEEPEST = 10
_ENTRIES = frozenset(["__getitem__", "__getitems__", "__iter__", "__next__", "__call__", "forward"])
_SHUFFLES = frozenset(
    [
        "shuffle",
        "permutation",
        "randperm",
        "multinomial",
        "choice",
        "choices",
        "randint",
        "randrange",
        "integers",
    ]
)
_SCALARS = (str, bytes, int, float, type(None))
_NEVER = (types.ModuleType, logging.Logger)
_WRAPPED_CODE = (types.MethodType, types.BuiltinMethodType, functools.partial)
_PARTS_OF_CODE = ("__self__", "__func__", "func", "args", "keywords")
_STDLIB = os.path.dirname(os.__file__) + os.sep
_OUR_PACKAGES = ("loaderguard", "loaderguard.loader")
_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Reach(NamedTuple):
    objects: dict[str, Any]
    """Each goes by its shortest name, such as `Images.transform.rng`."""
    names: set[str]
    """Every attribute and global that the code names."""

    @property
    def can_shuffle(self) -> bool:
        """Whether the code calls a shuffling function, with no switch in reach that is off."""
        switches = (name for name, value in self.objects.items() if value is False)
        return bool(self.names & _SHUFFLES) and all(n.endswith(".drop_last") for n in switches)


@functools.lru_cache(maxsize=4096)
def is_the_users(file: str) -> bool:
    return not (is_ours(file) or file.startswith((_STDLIB, "<frozen")) or "-packages/" in file)


def is_ours(file: str) -> bool:
    """The job may have imported the reference loader from another path than the agent's."""
    folders = (
        os.path.dirname(getattr(sys.modules.get(name), "__file__", None) or _OURS)
        for name in _OUR_PACKAGES
    )
    return file.startswith((_OURS, *(folder + os.sep for folder in folders)))


def reach(roots: dict[str, Any], *, everything: bool = False) -> Reach:
    """With `everything`, attributes that no reading code names are followed too."""
    found = Reach({}, set())
    waiting = deque((name, value, _ENTRIES, 0) for name, value in roots.items())
    seen: set[int] = set()
    while waiting and len(found.objects) < _MOST_OBJECTS:
        name, value, names, depth = waiting.popleft()
        kind = type(value)
        if issubclass(kind, _NEVER) or id(value) in seen:
            continue
        # The parts of an object that has no `__dict__` all go by its name.
        found.objects[f"{name} ({len(found.objects)})" if name in found.objects else name] = value
        if issubclass(kind, _SCALARS) or depth >= _DEEPEST or is_array(value):
            continue
        seen.add(id(value))
        # Another thread may change a collection, and a proxy may raise anything.
        with contextlib.suppress(Exception):
            names |= _names_used_by(value, names)
            found.names.update(names)
            held = _held_by(name, value, None if everything else names)
            waiting.extend((inner, part, names, depth + 1) for inner, part in held)
    return found


def _names_used_by(value: Any, asked: Names) -> Names:
    if type(value) is types.FunctionType:
        return names_in(value.__code__)
    if type(value) is types.GeneratorType:
        return names_in(value.gi_code)
    if type(value) is types.MethodType:
        return names_in(value.__func__.__code__)
    kind: Any = type(value)
    return _methods_reached(kind, asked)[0]


@functools.lru_cache(maxsize=1024)
def names_in(code: types.CodeType) -> Names:
    inner = (names_in(const) for const in code.co_consts if isinstance(const, types.CodeType))
    return frozenset(code.co_names).union(*inner)


@functools.lru_cache(maxsize=256)
def _methods_reached(kind: Any, asked: Names) -> tuple[Names, list[Any]]:
    """The names that the class's code uses when it is asked for these, and that code."""
    bases = [vars(base) for base in kind.__mro__[:-1]]
    names, waiting, functions = set(asked), list(asked), []
    while waiting:
        name = waiting.pop()
        for member in (attributes[name] for attributes in bases if name in attributes):
            function: Any = member.fget if type(member) is property else member
            function = (
                function.__func__ if type(function) in (staticmethod, classmethod) else function
            )
            if type(function) is types.FunctionType:
                function = inspect.unwrap(function)
                functions.append(function)
                waiting.extend(names_in(function.__code__) - names)
                names.update(names_in(function.__code__))
    return frozenset(names), functions


def _held_by(name: str, value: Any, names: Names | None) -> _Held:
    kind = type(value)
    if issubclass(kind, dict):
        if dict.__len__(value) <= 4 * LARGE:
            keyed = (item for item in dict.items(value) if isinstance(item[0], (str, int)))
            yield from ((f"{name}[{key!r:.40}]", part) for key, part in keyed)
    elif issubclass(kind, (list, tuple)):
        parts = enumerate(itertools.islice(value, LARGE))
        yield from ((f"{name}[{at}]", part) for at, part in parts if not isinstance(part, _SCALARS))
    elif kind is types.FunctionType:
        yield from _used_by(value)
    elif kind is types.GeneratorType:
        variables = inspect.getgeneratorlocals(value).items()
        yield from ((f"{key} in {value.__qualname__}", part) for key, part in variables)
    elif issubclass(kind, _WRAPPED_CODE):
        wrapped = (getattr(value, key, None) for key in _PARTS_OF_CODE)
        yield from ((name, part) for part in wrapped if part is not None)
    elif kind.__dictoffset__ and not issubclass(kind, type):
        yield from _attributes(name, value, names)
    elif not issubclass(kind, (set, frozenset, deque, type, range)):
        yield from ((name, part) for part in gc.get_referents(value)[:LARGE] if part is not kind)


def _attributes(name: str, value: Any, names: Names | None) -> _Held:
    kind: Any = type(value)
    own = [base for base in reversed(kind.__mro__) if _is_a_users_class(base)]
    attributes = {
        k: v for base in own for k, v in vars(base).items() if not hasattr(type(v), "__get__")
    }
    attributes.update(object.__getattribute__(value, "__dict__"))
    for key, part in attributes.items():
        if not key.startswith("__") and (names is None or key in names):
            yield f"{name}.{key}", part
    # A module keeps its transforms in a table, which its code reads through `__getattr__`.
    if names is not None and "_modules" not in names and attributes.get("_modules"):
        yield from ((f"{name}.{key}", part) for key, part in attributes["_modules"].items())
    for function in _methods_reached(kind, names or _ENTRIES)[1]:
        if is_the_users(function.__code__.co_filename):
            yield from _used_by(function)


def _used_by(function: Any) -> _Held:
    """Its closure and, for the user's own function, its defaults and the globals that it names."""
    code = function.__code__
    for variable, cell in zip(code.co_freevars, function.__closure__ or ()):
        with contextlib.suppress(ValueError):  # The cell is empty.
            yield f"{variable} in {function.__qualname__}", cell.cell_contents
    if is_the_users(code.co_filename):
        if function.__defaults__:
            yield f"the defaults of {function.__qualname__}", function.__defaults__
        for variable in sorted(_globals_in(code) & function.__globals__.keys()):
            yield f"the global {variable}", function.__globals__[variable]


@functools.lru_cache(maxsize=1024)
def _globals_in(code: types.CodeType) -> Names:
    """A script's loop variable often has the name of one of its dataset's attributes."""
    own = (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    inner = (_globals_in(const) for const in code.co_consts if isinstance(const, types.CodeType))
    return frozenset(own).union(*inner)


def _is_a_users_class(kind: type) -> bool:
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    return is_the_users(file) if file else kind.__module__ == "__main__"


def size_of(value: Any) -> int:
    """The number of items in a built-in collection or an array, and 0 for anything else."""
    if is_array(value):
        return sum(shape_of(value)[:1])
    base = next((kind for kind in (list, tuple, dict) if issubclass(type(value), kind)), None)
    return 0 if base is None else base.__len__(value)


def settings_of(objects: dict[str, Any]) -> dict[str, int]:
    return {name: crc32(_state_of(value)) for name, value in objects.items()}


def contents_of(objects: dict[str, Any]) -> int:
    """Two datasets that hold the same data have the same digest, whatever their transforms."""
    large = sorted({crc32(_state_of(v)) for v in objects.values() if size_of(v) >= LARGE})
    return crc32(repr(large).encode()) if large else 0


def _state_of(value: Any) -> bytes:
    kind = type(value)
    if kind is types.FunctionType:
        return b"%d" % value.__code__.co_firstlineno
    if kind.__module__ == "multiprocessing.sharedctypes" and "_obj" in getattr(
        value, "__dict__", ()
    ):
        value = value._obj  # Its `value` would take a lock.
    if any(base.__module__ == "_ctypes" for base in type(value).__mro__):
        return bytes_of(memoryview((ctypes.c_char * ctypes.sizeof(value)).from_buffer(value)))
    is_data = issubclass(kind, (*_SCALARS, list, tuple, dict, range)) or is_array(value)
    if is_data or kind.__module__.startswith("pathlib"):
        # The objects in a collection are settings of their own, so only its top is digested.
        return b"%d %b" % (size_of(value), bytes_of(value, depth=2))
    return kind.__name__.encode()
