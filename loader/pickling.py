"""Pickles a batch as `multiprocessing` would, with its arrays and tensors as separate blocks.

PyTorch is not imported here: a batch can hold a tensor only if the program has loaded it.
"""

import io
import pickle
import sys
import warnings
from collections.abc import Collection, Sequence
from multiprocessing.reduction import ForkingPickler
from typing import Any, Literal

import numpy as np

from . import tensor_layout
from .collate import LARGE
from .tensor_layout import Placement, bytes_at

Leaf = int | tuple[int, str, tuple[int, ...]] | Placement
"""A block's number, or an array's block, dtype and shape, or a tensor's place in a block."""
Form = Literal["pickle", "list", "leaf"] | tuple[str, ...]
"""How the leaves make up a batch. A tuple holds a dict's keys, and a pickle is the last block."""

_REDUCERS: dict[type, Any] = ForkingPickler._extra_reducers  # type: ignore[attr-defined]
_PICKLE_HOOKS = (
    "__reduce_ex__",
    "__reduce__",
    "__getstate__",
    "__setstate__",
    "__torch_dispatch__",
)
_NEXT_TENSOR = pickle.PickleBuffer(bytearray(1))
"""Stands for a tensor, whose place is known only once every view of its storage has been seen.

It is pickled as an out-of-band buffer, and `loads` supplies the tensor for it.
"""


def dumps(batch: Any, *, keeps_sharing: bool = False) -> tuple[Form, list[Leaf], list[Any]]:
    """The batch's form, its leaves, and their blocks, which are buffers of bytes.

    With `keeps_sharing`, a tensor in PyTorch's shared memory stays there. Otherwise it is copied.
    """
    leaves: list[Any] = []
    blocks: list[Any] = []
    form, values = _flat_form(batch)
    if len(set(map(id, values))) == len(values) and all(map(_is_plain_leaf, values)):
        for value in values:  # The usual batch needs no pickle, which would be most of its cost.
            if type(value) is np.ndarray:
                leaves.append((len(blocks), value.dtype.char, value.shape))
                blocks.append(pickle.PickleBuffer(value.data).raw())
            else:
                leaves.append(value)
        tensor_layout.place(leaves, blocks)
        return form, leaves, blocks

    def is_in_band(buffer: pickle.PickleBuffer) -> bool:
        if buffer is _NEXT_TENSOR:
            return False
        if (content := buffer.raw()).nbytes < LARGE:
            return True
        leaves.append(len(blocks))
        blocks.append(content)
        return False

    file = io.BytesIO()
    pickler = _Pickler(file, 5, True, is_in_band)
    pickler.leaves, pickler.keeps_sharing, pickler.handles = leaves, keeps_sharing, {}
    pickler.dump(batch)
    tensor_layout.place(leaves, blocks)
    return "pickle", leaves, [*blocks, file.getvalue()]


def loads(form: Form, leaves: Sequence[Any], blocks: Sequence[Any]) -> Any:
    """The result uses the blocks in place, so they must be writable."""
    values: list[Any] = []
    first_on_block: dict[int, Any] = {}
    for leaf in leaves:
        if type(leaf) is int:
            values.append(blocks[leaf])
        elif len(leaf) == 3:
            values.append(np.ndarray(leaf[2], leaf[1], blocks[leaf[0]]))
        else:
            values.append(tensor_layout.rebuild(leaf, blocks, first_on_block))
    if form == "pickle":
        return pickle.loads(blocks[-1], buffers=values)
    if isinstance(form, tuple):
        return dict(zip(form, values, strict=True))
    return values if form == "list" else values[0]


def _flat_form(batch: Any) -> tuple[Form, Collection[Any]]:
    if type(batch) is list:
        return "list", batch
    if type(batch) is dict and set(map(type, batch)) <= {str}:
        return tuple(batch), batch.values()
    return "leaf", (batch,)


def _is_plain_leaf(value: Any) -> bool:
    kind = type(value)
    if kind is np.ndarray:
        return value.flags.c_contiguous and _is_numeric(value) and kind not in _REDUCERS
    if kind is not getattr(sys.modules.get("torch"), "Tensor", None) or _has_own_reducer(kind):
        return False
    return is_dense(value) and not (value.is_conj() or value.is_neg() or value.is_shared())


def _has_own_reducer(kind: type) -> bool:
    """Whether the program, not PyTorch, has registered a reducer for this type of tensor."""
    return getattr(_REDUCERS.get(kind), "__module__", None) != "torch.multiprocessing.reductions"


class Portable:
    """Takes a value through a plain pickle in the way that a batch travels."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __reduce__(self) -> tuple[Any, ...]:
        form, leaves, blocks = dumps(self._value)
        return loads, (form, leaves, list(map(bytearray, blocks)))


def is_dense(tensor: Any) -> bool:
    """Whether its values are plainly laid out in this process's memory."""
    is_strided = tensor.layout is sys.modules["torch"].strided
    return is_strided and tensor.is_cpu and not tensor.is_nested and not tensor.is_quantized


class _Pickler(ForkingPickler):
    leaves: list[Any]
    keeps_sharing: bool
    handles: dict[Any, Any]
    dispatch_table: dict[type, Any]

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is np.ndarray:
            return NotImplemented if kind in self.dispatch_table else _reduce_array(value)
        torch: Any = sys.modules.get("torch")
        if issubclass(kind, getattr(torch, "Tensor", ())):
            return self._reduce_tensor(value, torch)
        if kind is getattr(torch, "UntypedStorage", None) and value.device.type == "cpu":
            return self._reduce_storage(value, torch)
        return NotImplemented

    def _reduce_tensor(self, tensor: Any, torch: Any) -> Any:
        """What this leaves to PyTorch, such as a sparse tensor, comes back here as storages."""
        kind, plain = type(tensor), torch.Tensor
        if kind is plain and _has_own_reducer(kind):
            return NotImplemented
        if kind is not plain and (kind in self.dispatch_table or _has_own_pickling(kind, plain)):
            return NotImplemented
        if not is_dense(tensor):
            return self._reduce_unusual(tensor, plain)
        if kind is not plain:
            return _rebuild_subclass, (tensor.as_subclass(plain), kind, vars(tensor))
        if tensor.is_conj() or tensor.is_neg():
            return _with_sign_warning, (tensor.resolve_conj().resolve_neg(),)
        if self.keeps_sharing and tensor.is_shared() and self._pass_on(tensor.untyped_storage()):
            return NotImplemented
        self.leaves.append(tensor)
        return _same, (_NEXT_TENSOR,)

    def _reduce_unusual(self, tensor: Any, plain: Any) -> Any:
        if tensor.is_quantized:
            return tensor.clone().__reduce_ex__(5)
        if tensor.is_cuda and not self.keeps_sharing:
            return plain.to, (tensor.cpu(), tensor.device)
        return NotImplemented

    def _reduce_storage(self, storage: Any, torch: Any) -> Any:
        if self.keeps_sharing and storage.is_shared() and (reduced := self._pass_on(storage)):
            return reduced
        self.leaves.append(torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage))
        return _storage_of, (_NEXT_TENSOR,)

    def _pass_on(self, storage: Any) -> Any:
        """PyTorch's handle on a shared storage. Each handle holds a descriptor until it is used."""
        if storage not in self.handles:
            try:
                self.handles[storage] = self.dispatch_table[type(storage)](storage)
            except OSError:  # A mapped file counts as shared, but has no descriptor.
                self.handles[storage] = None
        return self.handles[storage]


def _reduce_array(array: Any) -> Any:
    """The array arrives writable, and in C order unless it is in Fortran's, as with protocol 4.

    numpy's own form pickles the dtype as an object, which is most of a small array's cost.
    """
    dtype, flags = array.dtype, array.flags
    if not _is_numeric(array):
        is_as_with_4 = flags.writeable and flags.c_contiguous and dtype.isnative
        return array.__reduce_ex__(5 if is_as_with_4 else 4)
    if not flags.c_contiguous:
        return (np.transpose, (array.T,)) if flags.f_contiguous else _reduce_array(array.copy())
    content = array if flags.writeable else bytes_at(array.ctypes.data, array.nbytes, array)
    return np.ndarray, (array.shape, dtype.char, pickle.PickleBuffer(content))


def _is_numeric(array: Any) -> bool:
    """Whether the array holds numbers, and its dtype's character alone makes the same dtype."""
    dtype = array.dtype
    has_extras = dtype.isbuiltin == 2 or dtype.metadata is not None or dtype.fields is not None
    return dtype.kind in "biufc" and dtype.isnative and array.size > 0 and not has_extras


def _has_own_pickling(kind: type, plain: type) -> bool:
    hooks = (getattr(kind, name, None) is not getattr(plain, name, None) for name in _PICKLE_HOOKS)
    return any(hooks) or bool(getattr(kind, "__slots__", ()))


def _same(tensor: Any) -> Any:
    return tensor


def _storage_of(tensor: Any) -> Any:
    return tensor.untyped_storage()


def _with_sign_warning(tensor: Any) -> Any:
    warnings.warn(
        "a batch holds a lazily conjugated or negated tensor. It keeps its values here, but "
        "PyTorch's loader loses the sign. Call resolve_conj() and resolve_neg() to suit both.",
        stacklevel=1,
    )
    return tensor


def _rebuild_subclass(tensor: Any, kind: type, attributes: dict[str, Any]) -> Any:
    result = tensor.detach().as_subclass(kind)
    vars(result).update(attributes)
    return result.requires_grad_() if tensor.requires_grad else result
