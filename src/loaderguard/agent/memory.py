"""The bytes of an array or tensor, without a copy and without an effect on it.

`Tensor.numpy()` is not used, because it makes a tensor's storage impossible to resize.
"""

from __future__ import annotations

import ctypes
import functools
import sys
from operator import attrgetter
from typing import Any, Sequence

_LOWEST = 1 << 16
"""No tensor's data lies below this address. An empty one, or one with no storage, has 0."""
_MEMORY = memoryview((ctypes.c_char * (1 << 60)).from_address(_LOWEST)).cast("B")
"""All of this process's memory. Only the stretch that a living tensor names is ever read."""
_KIND = attrgetter("is_cpu", "layout", "is_quantized", "is_nested")


def is_array(value: Any) -> bool:
    return _is_an_array_type(type(value))  # type: ignore[arg-type]


@functools.lru_cache(maxsize=256)
def _is_an_array_type(kind: type) -> bool:
    return hasattr(kind, "shape") and hasattr(kind, "dtype") and not hasattr(kind, "iloc")


def shape_of(array: Any) -> tuple[int, ...]:
    try:
        return tuple(map(int, array.shape))
    except (RuntimeError, TypeError):  # A nested tensor has rows of many lengths.
        return ()


def memory_of(value: Any) -> Any:
    """A flat view of its bytes, or a numpy array if they do not lie in order.

    The result is None if they are not in this process's memory, as a GPU tensor's are not. A view
    is valid only while `value` lives.
    """
    torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
    if torch is not None and issubclass(type(value), torch.Tensor):
        return _of_torch(value, torch, numpy)
    if numpy is None:
        return None
    if type(value).__module__.startswith("paddle"):
        value = value.numpy() if value.place.is_cpu_place() and value.is_dense() else None
    if not issubclass(type(value), (numpy.ndarray, numpy.generic)) or value.dtype.hasobject:
        return None
    value = numpy.asarray(value)
    return memoryview(value.reshape(-1).view("u1")) if value.flags.c_contiguous else value


def memory_of_all(values: Sequence[Any]) -> list[memoryview] | None:
    """The same for a batch's worth of ordinary tensors, several times as fast. Otherwise None."""
    torch = sys.modules.get("torch")
    if (
        torch is None
        or {*map(type, values)} != {torch.Tensor}
        or not hasattr(torch.Tensor, "nbytes")
    ):
        return None
    is_plain = {*map(_KIND, values)} == {(True, torch.strided, False, False)}
    if not is_plain or not all(map(torch.Tensor.is_contiguous, values)):
        return None
    starts = [address - _LOWEST for address in map(torch.Tensor.data_ptr, values)]
    if min(starts) < 0:
        return None
    return [_MEMORY[start : start + tensor.nbytes] for start, tensor in zip(starts, values)]


def _of_torch(tensor: Any, torch: Any, numpy: Any) -> Any:
    if type(tensor) is not torch.Tensor:
        tensor = _without_its_class(tensor, torch)
    if tensor is None or not _is_plain(tensor, torch):
        return None
    address, width = tensor.data_ptr(), tensor.element_size()
    # Offloading frees a storage, and leaves its views behind.
    is_freed = hasattr(tensor, "untyped_storage") and not tensor.untyped_storage().nbytes()
    if address < _LOWEST or is_freed:
        return None
    memory = _MEMORY[address - _LOWEST :]
    if tensor.is_contiguous():
        return memory[: tensor.numel() * width]
    if numpy is None:
        return None
    strides = [step * width for step in tensor.stride()]
    return numpy.ndarray(tuple(tensor.shape), f"V{width}", memory, 0, strides)


def _is_plain(tensor: Any, torch: Any) -> bool:
    is_here = tensor.is_cpu if hasattr(tensor, "is_cpu") else not tensor.is_cuda
    is_packed = getattr(tensor, "is_quantized", False) or getattr(tensor, "is_nested", False)
    return bool(is_here and tensor.layout is torch.strided and not is_packed)


def _without_its_class(tensor: Any, torch: Any) -> Any:
    """A subclass's methods would run the job's own code, and it may only stand for other data."""
    dispatch = "__torch_dispatch__"
    if getattr(type(tensor), dispatch, None) is not getattr(torch.Tensor, dispatch, None):
        return None
    if not hasattr(torch._C, "DisableTorchFunction"):
        return tensor
    with torch._C.DisableTorchFunction():
        return tensor.detach()
