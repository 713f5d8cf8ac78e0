"""The values that a sample can carry beside its id, and how to tell that they have changed.

Each is the source of an expression in `i`, the sample's number. The test dataset evaluates it and
a script prints it. A scenario holds only its name, unless the values were drawn: those it holds as
a literal, so that it runs in the same way without Hypothesis.
"""

from __future__ import annotations

import ast
import collections
import math
import re
from typing import Any

from .literals import is_literal


def _array(dtype: str, values: str) -> str:
    return f'numpy.roll(numpy.array({values}, "{dtype}"), i)'


def _integers(bits: int) -> dict[str, str]:
    half = f"2**{bits - 1}"
    return {
        f"int{bits}": _array(f"int{bits}", f"[-({half}), {half} - 1, -1, 0, 1, 2]"),
        f"uint{bits}": _array(f"uint{bits}", f"[2**{bits} - 1, {half}, 0, 1, 2, 3]"),
    }


def _floats(dtype: str, largest: str, tiny: str) -> str:
    return _array(dtype, f"[numpy.nan, numpy.inf, -numpy.inf, {largest}, {tiny}, 0.1]")


ARRAYS = {
    "float32": _floats("float32", "3.4e38", "1e-45"),
    "float64": _floats("float64", "1.7e308", "5e-324"),
    "float16": _floats("float16", "65504", "6e-8"),
    **{name: source for bits in (64, 32, 16, 8) for name, source in _integers(bits).items()},
    "bool": _array("bool", "[1, 0, 0, 1, 1, 0]"),
    "complex64": _array("complex64", "[1j, -1j, 1, 2 + 3j, 0, 0.5]"),
    "complex128": _array("complex128", "[1j, 0.1, 1e308j, 2 + 3j, 0, 5e-324]"),
    "characters": _array("S5", r'[b"", b"a", b"b c", b"\xff", b"a\x00b", b"seven"]'),
    "unicode": _array("U5", r'["", "a", "b c", "\xe9", "\u4e2d", "seven"]'),
    "datetime": _array("datetime64[s]", "[0, 1, -1, 2**31, 86400, 10**9]"),
    "object": _array("object", '["a", "bc", "", "def", "g", "hi"]'),
}
LAYOUTS = {
    "vector": "{}",
    "scalar": "{}[0]",
    "no-axis": "{}[:1].reshape(())",
    "empty": "{}[:0]",
    "matrix": "{}.reshape(2, 3)",
    "transposed": "{}.reshape(2, 3).T",
    "strided": "{}[1::2]",
    "reversed": "{}[::-1]",
    "broadcast": "numpy.broadcast_to({}, (2, 6))",
    "byte-swapped": "(lambda a: a.astype(a.dtype.newbyteorder()))({})",
    "ragged": "{}[: 1 + i % 6]",
    "one-element": "{}[:1]",
    "axes-moved": "numpy.moveaxis(numpy.repeat({}, 2).reshape(2, 3, 2), 0, 2)",
    "read-only": "numpy.broadcast_to({}, (6,))",
    "offset": "{}[2:5]",
    # Loaders send large arrays by another way than small ones.
    "large": "numpy.repeat({}, 1400)",
    "large-transposed": "numpy.repeat({}, 1400).reshape(3, -1).T",
}
"""What is made of an array."""
OTHERS = {
    "int": "[2**63 - 1, -(2**63), 0, 2**24 + 1][i % 4]",
    "float": '[1.7e308, float("nan"), 0.1, -float("inf")][i % 4]',
    "flag": "i % 2 == 0",
    "none": "None",
    "text": r'"\u4e2d\n" * i',
    "bytes": r'b"\xff\x00a" * i',
    # A loader that takes these for sequences can split them only if their lengths agree.
    "even-text": '"ab" + str(i % 10)',
    "even-bytes": 'b"ab" + bytes([i % 256])',
    "list": "[i, i + 1, i + 2]",
    "empty-list": "[]",
    "ragged-list": "list(range(1 + i % 3))",
    "nested": '{"b": (i, [0.5, "x"]), "a": {"c": numpy.arange(3) + i}}',
    "tuple": "(i, i + 0.5, (i + 10,))",
    "numbered-keys": "{3: i, 1: i + 10, 2: i + 20}",
    "ordered-dict": "collections.OrderedDict(b=i, a=i + 10)",
    "list-of-arrays": "[numpy.arange(2) + i, numpy.arange(3) + 10 * i]",
    "list-of-dicts": '[{"a": i}, {"a": i + 10}]',
    "one-array-twice": "[numpy.arange(3) + i] * 2",
    # These differ from sample to sample, and one type can hold them all without loss.
    "int-then-float": "i + 0.5 if i % 2 else i",
    "flag-then-int": "i + 1 if i % 2 else True",
    "key-order": '{"a": i, "b": i + 10} if i % 2 else {"b": i + 10, "a": i}',
    "longer-text": '"ab" * (1 + 3 * (i % 2))',
    "int-then-none": "None if i % 2 else i",
    "narrow-then-wide": 'numpy.array([i + 1000], "int64") if i % 2 else numpy.array([i], "int8")',
    "ints-then-floats": "numpy.array([i + 0.5]) if i % 2 else numpy.array([i])",
}
DRAWN = "drawn"
_ARRAY_KEYS = {"dtype", "shape", "bytes", "transposed"}


def source_of(name: str, layout: str, drawn: str) -> str:
    if name == DRAWN:
        values = ast.literal_eval(drawn)
        return f"value_of({values!a}[i % {len(values)}], numpy)"
    return LAYOUTS[layout].format(ARRAYS[name]) if name in ARRAYS else OTHERS[name]


def are_values(drawn: str) -> bool:
    """Whether the text is a list from which `value_of` can make each sample's value."""
    values = ast.literal_eval(drawn) if is_literal(drawn) else None
    return isinstance(values, list) and bool(values) and _is_a_value(values)


def _is_a_value(literal: Any) -> bool:
    if isinstance(literal, dict) and "dtype" in literal:
        return set(literal) == _ARRAY_KEYS and _is_an_array(literal)
    if isinstance(literal, (dict, list, tuple)):
        return all(map(_is_a_value, literal.values() if isinstance(literal, dict) else literal))
    if isinstance(literal, float):
        return math.isfinite(literal)  # An infinity can be read as a literal, but not written.
    return isinstance(literal, (int, str, bytes))


def _is_an_array(literal: dict[str, Any]) -> bool:
    dtype, shape, data = literal["dtype"], literal["shape"], literal["bytes"]
    if not re.fullmatch(r"[<>|](b1|[iu][1248]|f[248]|c(8|16)|[SU][1-9]\d?)", str(dtype)):
        return False
    if not isinstance(shape, tuple) or not all(type(n) is int and n >= 0 for n in shape):
        return False
    size = int(dtype[2:]) * (4 if dtype[1] == "U" else 1)
    for length in shape:
        size *= length
    return isinstance(data, bytes) and len(data) == size


# Scripts carry a copy of the functions below.


def value_of(literal: Any, numpy: Any) -> Any:
    """A dict that has a `dtype` stands for an array."""
    if isinstance(literal, dict) and "dtype" in literal:
        array = numpy.frombuffer(literal["bytes"], literal["dtype"]).reshape(literal["shape"])
        return array.copy().T if literal["transposed"] else array.copy()
    if isinstance(literal, dict):
        return {key: value_of(part, numpy) for key, part in literal.items()}
    if isinstance(literal, (list, tuple)):
        return type(literal)(value_of(part, numpy) for part in literal)
    return literal


def leaves_of(value: Any, is_inside: bool = True) -> Any:
    """The numbers and texts in a value. Unless `is_inside`, only those under the key `extra`."""
    if hasattr(value, "keys"):
        parts = [(value[key], is_inside or key == "extra") for key in sorted(value.keys(), key=str)]
        return [leaf for part, inside in parts for leaf in leaves_of(part, inside)]
    if hasattr(value, "tolist"):
        value = value.tolist()
    elif hasattr(value, "__array__"):
        value = value.__array__().tolist()
    if isinstance(value, (list, tuple)):
        return [leaf for part in value for leaf in leaves_of(part, is_inside)]
    if value is None or not is_inside:
        return []
    return [value.encode() if isinstance(value, str) else "nan" if value != value else value]


def changed_among(sent: Any, batch: Any, rounded: Any) -> Any:
    """The values that are not in the batch. Collation may interleave and pad the samples."""
    arrived = list(map(rounded, leaves_of(batch, is_inside=False)))
    unclaimed, changed = collections.Counter(arrived), []
    for value in sent:
        in_order = iter(arrived)
        for leaf in map(rounded, leaves_of(value)):
            if leaf not in in_order or not unclaimed[leaf]:
                changed.append(value)
                break
            unclaimed[leaf] -= 1
    return changed


def dtypes_in(value: Any, is_inside: bool = True) -> Any:
    """The names of the dtypes in a value. Unless `is_inside`, only those under the key `extra`."""
    if hasattr(value, "keys"):
        parts = [(value[key], is_inside or key == "extra") for key in list(value.keys())]
    elif isinstance(value, (list, tuple)):
        parts = [(part, is_inside) for part in value]
    elif is_inside and hasattr(value, "dtype"):
        return {str(getattr(value.dtype, "name", value.dtype)).split(".")[-1].lower()}
    else:
        return {"bool"} if is_inside and isinstance(value, bool) else set()
    return {name for part, inside in parts for name in dtypes_in(part, inside)}


def new_dtypes(sent: Any, batch: Any) -> Any:
    """The dtypes in the batch other than the one dtype of numbers that all the values have."""
    first, *others = [dtypes_in(value) for value in sent] or [set()]
    are_numbers = all(
        name.startswith(("bool", "int", "uint", "float", "complex")) for name in first
    )
    if len(first) != 1 or not are_numbers or any(own != first for own in others):
        return []
    return sorted(dtypes_in(batch, is_inside=False) - first)
