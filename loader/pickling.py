"""Pickles a batch, with its arrays and tensors as buffers that can travel out of band.

PyTorch's own pickle copies a tensor's whole storage, however small a view of it the tensor is.
PyTorch is not imported here: a batch can hold a tensor only if the program has loaded it.
"""

import io
import pickle
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

_PICKLE_HOOKS = (
    "__reduce_ex__",
    "__reduce__",
    "__getstate__",
    "__setstate__",
    "__torch_dispatch__",
)


def dumps(
    batch: Any, buffer_callback: Callable[[pickle.PickleBuffer], bool] | None = None
) -> bytes:
    file = io.BytesIO()
    _Pickler(file, 5, buffer_callback=buffer_callback).dump(batch)
    return file.getvalue()


def is_dense(tensor: Any) -> bool:
    """Whether its values are plainly laid out in this process's memory."""
    is_strided = tensor.layout is sys.modules["torch"].strided
    return is_strided and tensor.is_cpu and not tensor.is_nested and not tensor.is_quantized


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if type(value) is np.ndarray:
            return _reduce_array(value)
        plain = getattr(sys.modules.get("torch"), "Tensor", None)
        if plain is not None and isinstance(value, plain):
            return _reduce_tensor(value, plain)
        return NotImplemented


def _reduce_array(array: Any) -> Any:
    """numpy's own form pickles the dtype as an object, which is most of a small array's cost."""
    dtype = array.dtype
    if dtype.isbuiltin == 1 and dtype.kind in "biufc" and array.flags.c_contiguous and array.size:
        return np.ndarray, (array.shape, dtype.char, pickle.PickleBuffer(array))
    return NotImplemented


def _reduce_tensor(tensor: Any, plain: type) -> Any:
    """What this leaves to PyTorch, such as a sparse tensor, comes back here as dense parts."""
    kind = type(tensor)
    if kind is not plain and _has_own_pickling(kind, plain):
        return NotImplemented
    if tensor.is_quantized:
        return tensor.clone().__reduce_ex__(5)
    if not is_dense(tensor):
        return NotImplemented
    if kind is plain and not vars(tensor):
        return _reduce_dense(tensor)
    return _rebuild_subclass, (tensor.as_subclass(plain), kind, vars(tensor))


def _has_own_pickling(kind: type, plain: type) -> bool:
    hooks = (getattr(kind, name, None) is not getattr(plain, name, None) for name in _PICKLE_HOOKS)
    return any(hooks) or bool(getattr(kind, "__slots__", ()))


def _reduce_dense(tensor: Any) -> tuple[Any, ...]:
    requires_grad = tensor.requires_grad
    if not tensor.is_contiguous() or tensor.is_conj() or tensor.is_neg():
        # A clone has no gaps and no lazy sign, and keeps a layout such as channels-last.
        tensor = tensor.detach().clone()
    size = tensor.numel() * tensor.element_size()
    memory: Any = np.asarray(_Memory(tensor, size)) if size else None
    buffer = None if memory is None else pickle.PickleBuffer(memory)
    return _rebuild, (buffer, tensor.dtype, tuple(tensor.shape), tensor.stride(), requires_grad)


class _Memory:
    """A tensor's bytes. `Tensor.numpy` refuses some dtypes, and forbids later resizing."""

    def __init__(self, tensor: Any, size: int) -> None:
        self.owner = tensor
        self.__array_interface__ = {
            "version": 3,
            "shape": (size,),
            "typestr": "|u1",
            "data": (tensor.data_ptr(), False),
        }


def _rebuild(
    buffer: Any, dtype: Any, shape: tuple[int, ...], strides: tuple[int, ...], requires_grad: bool
) -> Any:
    torch = sys.modules["torch"]  # Unpickling the dtype has loaded it.
    if buffer is None:
        tensor = torch.empty_strided(shape, strides, dtype=dtype, device="cpu")
    else:
        # The shape is set in place, because autograd forbids some operations on a view.
        tensor = torch.frombuffer(buffer, dtype=dtype).as_strided_(shape, strides)
    return tensor.requires_grad_() if requires_grad else tensor


def _rebuild_subclass(tensor: Any, kind: type, attributes: dict[str, Any]) -> Any:
    result = tensor.detach().as_subclass(kind)
    vars(result).update(attributes)
    return result.requires_grad_() if tensor.requires_grad else result
