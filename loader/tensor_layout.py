"""Divides a batch's tensors among blocks of bytes, so that views of one storage still alias.

A storage travels whole, and its views keep their offsets and strides, unless the batch uses little
of it. A few rows of a large table then travel without the table, and only overlapping views share
a block.
"""

import ctypes
import importlib
import itertools
import math
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .collate import LARGE

Placement = tuple[int, str, int, tuple[int, ...], tuple[int, ...], bool]
"""A tensor's block, dtype, offset, shape, strides and `requires_grad`."""

_MAX_OVERLAP_WORK = 1000


def bytes_at(address: int, size: int, owner: object) -> Any:
    """A writable buffer with the content of memory that `owner` keeps alive."""
    if size < LARGE:
        return bytearray(ctypes.string_at(address, size))
    return np.asarray(_Memory(owner, address, (size,), None)).data


class _Memory:
    """`Tensor.numpy` refuses some dtypes, and forbids later resizing."""

    def __init__(self, owner: object, address: int, shape: Any, strides: Any) -> None:
        self.owner = owner
        self.__array_interface__ = {
            "version": 3,
            "shape": shape,
            "strides": strides,
            "typestr": "|u1",
            "data": (address, False),
        }


class _View:
    """One tensor, and the bytes of its storage that it spans."""

    def __init__(self, leaf: int, tensor: Any) -> None:
        self.leaf, self.tensor = leaf, tensor
        self.item: int = tensor.element_size()
        pairs = zip(tensor.stride(), tensor.shape, strict=True)
        self.axes = sorted((step * self.item, count) for step, count in pairs if step and count > 1)
        self.start: int = tensor.storage_offset() * self.item
        self.end: int = self.start + self.item + sum(step * (n - 1) for step, n in self.axes)
        self.used: int = self.item * math.prod(count for _, count in self.axes)

    def as_bytes(self) -> Any:
        strides, shape = zip((1, self.item), *self.axes, strict=True)
        return np.asarray(_Memory(self.tensor, self.tensor.data_ptr(), shape, strides))

    def may_overlap_itself(self) -> bool:
        reach = self.item
        for step, count in self.axes:
            if step < reach:
                return True
            reach += step * (count - 1)
        return False


def place(leaves: list[Any], blocks: list[Any]) -> None:
    """Replace each tensor among the leaves with its placement, and add the blocks that it needs."""
    storages: dict[int, tuple[Any, list[int]]] = {}
    for leaf, tensor in enumerate(leaves):
        if type(tensor) in (int, tuple):
            continue
        if tensor.numel():
            storage = tensor.untyped_storage()
            storages.setdefault(id(storage), (storage, []))[1].append(leaf)
        else:
            leaves[leaf] = _placement(tensor, -1, 0)
    for storage, members in storages.values():
        size, first = storage.nbytes(), leaves[members[0]]
        fills_it = first.nbytes == size and first.is_contiguous()
        views = [] if fills_it else [_View(leaf, leaves[leaf]) for leaf in members]
        if fills_it or _is_worth_sending(size, views):
            for leaf in members:
                leaves[leaf] = _placement(leaves[leaf], len(blocks), 0)
            blocks.append(bytes_at(storage.data_ptr(), size, storage))
        else:
            for group in _overlapping(views):
                _place_part(group, leaves, blocks)


def _placement(tensor: Any, block: int, start: int) -> Placement:
    """`start` is where the block begins in the tensor's storage, in bytes."""
    offset = tensor.storage_offset() - (start and start // tensor.element_size())
    dtype = str(tensor.dtype).removeprefix("torch.")
    return block, dtype, offset, tuple(tensor.shape), tensor.stride(), tensor.requires_grad


def _is_worth_sending(size: int, views: Sequence[_View]) -> bool:
    return size <= 4 * sum(view.used for view in views) + 1024


def _span(views: Sequence[_View]) -> tuple[int, int]:
    start, alignment = min(view.start for view in views), max(view.item for view in views)
    return start - start % alignment, max(view.end for view in views)


def _overlapping(views: list[_View]) -> Iterator[list[_View]]:
    """Groups such that any two views with a byte in common are in the same one."""
    runs: list[list[_View]] = []
    reached = 0
    for view in sorted(views, key=lambda view: view.start):
        if view.start >= reached:
            runs.append([])
        runs[-1].append(view)
        reached = max(reached, view.end)
    for run in runs:
        start, end = _span(run)
        if len(run) == 1 or _is_worth_sending(end - start, run):
            yield run
            continue
        # Columns of a table, or crops of an image, interleave and may yet share no byte.
        tied: set[_View] = set()
        pairs = itertools.combinations([(view, view.as_bytes()) for view in run], 2)
        for (one, ones_bytes), (other, others_bytes) in pairs:
            if _share_memory(ones_bytes, others_bytes):
                tied |= {one, other}
        yield from ([view] for view in run if view not in tied)
        if tied:
            yield list(tied)


def _share_memory(one: Any, other: Any) -> bool:
    return np.may_share_memory(one, other, _MAX_OVERLAP_WORK)  # type: ignore[arg-type]


def _place_part(group: list[_View], leaves: list[Any], blocks: list[Any]) -> None:
    start, end = _span(group)
    view = group[0]
    if len(group) == 1 and not (_is_worth_sending(end - start, group) or view.may_overlap_itself()):
        group = [_View(view.leaf, _without_gaps(view.tensor))]
        start, end = _span(group)
    for view in group:
        leaves[view.leaf] = _placement(view.tensor, len(blocks), start)
    storage = view.tensor.untyped_storage()
    blocks.append(bytes_at(storage.data_ptr() + start, end - start, storage))


def _without_gaps(tensor: Any) -> Any:
    """A copy in which an expanded dimension is still expanded."""
    counts = [n if step else 1 for n, step in zip(tensor.shape, tensor.stride(), strict=True)]
    copy = tensor.detach().as_strided(counts, tensor.stride()).clone().expand(tensor.shape)
    return copy.requires_grad_(tensor.requires_grad)


def rebuild(placement: Placement, blocks: Sequence[Any], first_on: dict[int, Any]) -> Any:
    """`first_on` collects a tensor on each block, whose storage the others on it then share."""
    block, name, offset, shape, strides, requires_grad = placement
    torch = sys.modules.get("torch") or importlib.import_module("torch")
    dtype = getattr(torch, name)
    # The shape is set in place, because autograd forbids some operations on a view.
    if block < 0:
        tensor = torch.empty_strided(shape, strides, dtype=dtype, device="cpu")
    elif block not in first_on and len(blocks[block]) % dtype.itemsize == 0:
        tensor = torch.frombuffer(blocks[block], dtype=dtype).as_strided_(shape, strides, offset)
        first_on[block] = tensor
    else:
        if block not in first_on:
            first_on[block] = torch.frombuffer(blocks[block], dtype=torch.uint8)
        storage = first_on[block].untyped_storage()
        tensor = torch.empty(0, dtype=dtype, device="cpu").set_(storage, offset, shape, strides)
    return tensor.requires_grad_() if requires_grad else tensor
