"""Generated values for samples, as the literals that `loaderguard.core.values.value_of` reads."""

from typing import Any

import numpy
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from loaderguard.core.values import leaves_of, value_of
from loaderguard.protocol.samples import FIRST, LAST

_SAMPLES = 3
_DTYPES = st.one_of(
    arrays.floating_dtypes(),
    arrays.integer_dtypes(),
    arrays.unsigned_integer_dtypes(),
    arrays.boolean_dtypes(),
    arrays.complex_number_dtypes(),
    arrays.byte_string_dtypes(max_len=4),
    arrays.unicode_string_dtypes(max_len=4),
)
_SHAPES = arrays.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3)
_SCALARS: list[st.SearchStrategy[Any]] = [
    st.integers(-(2**63), 2**63 - 1),
    st.floats(allow_nan=False, allow_infinity=False, width=32),
    st.booleans(),
    st.text(max_size=5),
    st.binary(max_size=5),
]


def _like_arrays(dtype: Any, shape: tuple[int, ...], transposed: bool) -> st.SearchStrategy[Any]:
    form = {"dtype": dtype.str, "shape": shape, "transposed": transposed}
    # numpy would drop a NUL at the end of a text.
    texts = st.text(st.characters(codec="utf-8", min_codepoint=1), max_size=dtype.itemsize // 4)
    made = arrays.arrays(dtype, shape, elements=texts if dtype.kind == "U" else None)
    return made.map(lambda array: {**form, "bytes": array.astype(dtype).tobytes()})


def _like_containers(parts: st.SearchStrategy[Any]) -> st.SearchStrategy[Any]:
    sequences = st.lists(parts, min_size=1, max_size=3).map(lambda each: st.tuples(*each))
    return st.one_of(
        st.dictionaries(st.sampled_from("abc"), parts, min_size=1).map(st.fixed_dictionaries),
        sequences,
        sequences.map(lambda tuples: tuples.map(list)),
    )


def _holds_no_id(literal: Any) -> bool:
    """A batch's samples are told by the numbers in this range, wherever those are."""
    leaves = leaves_of(value_of(literal, numpy))
    return not any(isinstance(leaf, int | float) and FIRST <= leaf <= LAST for leaf in leaves)


@st.composite
def drawn_values(draw: st.DrawFn) -> str:
    """A form is drawn first, and then some values of that form, so that most can be collated."""
    leaves = st.builds(_like_arrays, _DTYPES, _SHAPES, st.booleans()) | st.sampled_from(_SCALARS)
    form = draw(st.recursive(leaves, _like_containers, max_leaves=4))
    return ascii([draw(form.filter(_holds_no_id)) for _ in range(_SAMPLES)])
