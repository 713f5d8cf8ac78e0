"""Asks for a length only where asking can change nothing.

Some samplers and streams count by iterating, which draws random numbers or reads the data.
"""

from __future__ import annotations

import dis
import functools
import types
from typing import Any, Iterator

from . import frameworks
from .memory import is_array
from .reach import names_in

_ARITHMETIC = frozenset(
    ["abs", "ceil", "floor", "int", "len", "math", "max", "min", "np", "numpy", "round", "shape"]
) | {"sum", "values"}
_PLAIN = (int, float, str, list, tuple, dict, set, range, type(None))
_DEEPEST = 5


def length_of(sized: Any) -> int | None:
    """A dataset that is read by index is always asked, as any stock sampler would ask it."""
    try:
        return len(sized) if _is_indexed(sized) or _only_counts(sized, 0) else None
    except Exception:  # A framework raises an error of its own for a stream.
        return None


def _is_indexed(value: Any) -> bool:
    return not frameworks.is_stream(value) and not frameworks.derives_from(value, "DataLoader")


def _only_counts(value: Any, depth: int) -> bool:
    method = getattr(type(value), "__len__", None)
    if method is None or depth > _DEEPEST:
        return False
    if not isinstance(method, types.FunctionType) or _is_indexed(value):
        return True
    attributes = vars(value)
    if frameworks.root_of(method) in frameworks.LIBRARIES:
        keys = ("batch_sampler", "sampler", "dataset", "data_source")
        inner = [attributes[key] for key in keys if attributes.get(key) is not None]
        return all(_only_counts(part, depth + 1) for part in inner)
    named = {**method.__globals__, **attributes}
    names = names_in(method.__code__) - _ARITHMETIC
    has_an_effect, iterates = _what_it_does(method.__code__)
    if has_an_effect or not names <= named.keys():
        return False
    others = [named[n] for n in names if not (isinstance(named[n], _PLAIN) or is_array(named[n]))]
    return all(not iterates and _only_counts(other, depth + 1) for other in others)


@functools.lru_cache(maxsize=64)
def _what_it_does(code: types.CodeType) -> tuple[bool, bool]:
    """Whether it stores something or hands its object on, and whether it iterates anything."""
    steps = [*_instructions(code)]
    stores = any(step.opname in ("STORE_ATTR", "STORE_GLOBAL", "STORE_SUBSCR") for step in steps)
    itself = code.co_varnames[0]
    passes_itself = any(
        step.opname.startswith(("LOAD_FAST", "LOAD_DEREF"))
        and itself in (step.argval if isinstance(step.argval, tuple) else (step.argval,))
        and following.opname != "LOAD_ATTR"
        for step, following in zip(steps, steps[1:])
    )
    loops = any(step.opname in ("FOR_ITER", "LIST_EXTEND", "BUILD_LIST_UNPACK") for step in steps)
    return stores or passes_itself, loops or "sum" in code.co_names


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _instructions(constant)
