"""Makes the extra value of a sample, and looks for it in a batch."""

from __future__ import annotations

import collections
import datetime
import functools
import numbers
from typing import Any, Sequence

from ..core.values import ARRAYS, DRAWN, changed_among, leaves_of, new_dtypes, value_of
from ..datasets.spec import Dataset
from ..protocol.events import ValuesSeen
from .samples import optional_numpy

_PLAIN = (numbers.Number, bytes, str, datetime.datetime)


@functools.lru_cache(maxsize=None)
def _maker(spec: Dataset) -> Any:
    names = {"numpy": optional_numpy(), "collections": collections, "value_of": value_of}
    return eval(f"lambda i: {spec.source_of_extra}", names)


def extra_of(spec: Dataset, sample: int) -> Any:
    return _maker(spec)(sample)


def _as_float32(leaf: Any) -> Any:
    if not isinstance(leaf, (int, float)):
        return leaf
    with optional_numpy().errstate(all="ignore"):
        return float(optional_numpy().float32(leaf))


def seen_in(batch: Any, samples: Sequence[int], spec: Dataset) -> ValuesSeen | None:
    """None if the batch has left the values out, or holds them in a type of its own."""
    sent, arrived = [extra_of(spec, sample) for sample in samples], leaves_of(batch, False)
    if (leaves_of(sent) and not arrived) or not all(isinstance(leaf, _PLAIN) for leaf in arrived):
        return None
    inexact = changed_among(sent, batch, lambda leaf: leaf)
    if not inexact:
        # Beside other numbers, one that has no dtype would seem to have changed it.
        has_one_dtype = spec.extra in (*ARRAYS, "flag") or (
            spec.extra == DRAWN and all(hasattr(value, "dtype") for value in sent)
        )
        converted = new_dtypes(sent, batch) if has_one_dtype else []
        return ValuesSeen(arrived=repr(arrived)[:300], new_dtype=next(iter(converted), None))
    changed = changed_among(sent, batch, _as_float32)
    return ValuesSeen(repr((changed or inexact)[0])[:200], repr(arrived)[:300], not changed)
