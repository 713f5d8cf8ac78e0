"""Arrays that a sample carries past collation, and what has become of a batch's arrays."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

from ..adapter import Adapter
from ..datasets.spec import Dataset
from ..protocol import events
from . import samples


class Carrier(str):
    """Collate functions let a string through as it is, and so its attributes too."""


def with_attachments(text: str, spec: Dataset, adapter: Adapter) -> str:
    numpy = None if spec.attached == "nothing" else samples.optional_numpy()
    if numpy is None:
        return text
    array = numpy.zeros(max(2, spec.array_bytes // 8), "int64")
    carrier = Carrier(text)
    if spec.attached == "views":
        whole, one = adapter.as_tensor(array), adapter.as_tensor(array[:1].copy())
        expand = getattr(one, "expand", lambda shape: numpy.broadcast_to(one, shape))
        vars(carrier).update(whole=whole, part=whole[1:], expanded=expand(array.shape))
    else:
        array.flags.writeable = spec.attached != "read-only"
        vars(carrier).update(array=array)
    return carrier


def _walk(value: Any, depth: int = 0) -> Iterator[Any]:
    yield value
    if depth < samples.MAX_DEPTH and not callable(value) and not hasattr(value, "__array__"):
        for part in samples.parts_of(value):
            yield from _walk(part, depth + 1)


def arrays_in(batches: Any) -> list[Any]:
    """Only plain numpy arrays count. A tensor or a subclass may be shared by design, and say so."""
    numpy = samples.optional_numpy()
    plain = [part for part in _walk(batches) if numpy and type(part) is numpy.ndarray]
    return [array for array in plain if array.dtype.kind in "iuf" and array.size]


def count_read_only(batches: Any) -> int:
    return sum(not array.flags.writeable for array in arrays_in(batches))


def views_in(batches: Any) -> Iterator[events.ViewsSeen]:
    for carrier in _walk(batches):
        if isinstance(carrier, Carrier) and "whole" in vars(carrier):
            views = {name: samples.as_array(view) for name, view in vars(carrier).items()}
            overlap = samples.optional_numpy().shares_memory(views["whole"], views["part"])
            yield events.ViewsSeen(bool(overlap), is_expanded=not any(views["expanded"].strides))


def edit(batches: Any) -> events.Edited:
    """A tensor is edited through an array that shares its memory."""
    collated = [samples.as_array(part) for part in _walk(batches) if getattr(part, "ndim", 0) > 1]
    arrays = [array for array in collated if array.dtype.kind in "iuf" and array.flags.writeable]
    for array in arrays:
        array.fill(0)
    return events.Edited(len(arrays))


def edit_in_child(batches: Any) -> events.ChildWrote:
    arrays = [array for array in arrays_in(batches) if array.flags.writeable]
    before = [array.copy() for array in arrays]
    pid = os.fork()
    if not pid:
        try:
            for array in arrays:
                array.fill(1)
            os._exit(0)
        finally:
            os._exit(1)
    if os.waitpid(pid, 0)[1]:
        raise ChildProcessError("the forked child could not write into the kept arrays")
    changed = sum(bool((array != was).any()) for array, was in zip(arrays, before))
    return events.ChildWrote(len(arrays), changed)
