"""A copy of a sampler from before a pass, which is asked for its state only if a program saves.

PyTorch never calls a sampler's `state_dict`, so we must not do so at each epoch.
"""

import copy
import random
import sys
from types import FunctionType
from typing import Any

import numpy as np

from .global_state import is_torch_generator

_CONSTANTS = {bool, int, float, str, bytes, range, type(None), type, FunctionType}
_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)
_MAX_DEPTH = 6


def copy_of(value: Any, dataset: Any, depth: int = _MAX_DEPTH) -> Any:
    """Unlike `deepcopy`, this calls none of the sampler's methods and never copies a dataset.

    Raises TypeError for a sampler that holds anything but plain data, generators and samplers.
    """
    kind = type(value)
    if value is dataset or kind in _CONSTANTS or isinstance(value, np.generic):
        return value
    if is_torch_generator(value):
        return kind(value.device).set_state(value.get_state())
    is_array = kind in (np.ndarray, sys.modules["torch"].Tensor)
    if kind in _GENERATORS or (is_array and value.ndim <= 1):
        return copy.deepcopy(value)
    if depth and kind in (list, tuple, set):
        is_flat = set(map(type, value)) <= _CONSTANTS
        return kind(value if is_flat else (copy_of(part, dataset, depth - 1) for part in value))
    if depth and kind is dict:
        return {key: copy_of(part, dataset, depth - 1) for key, part in value.items()}
    if depth and _is_plain_sampler(kind):
        twin = object.__new__(kind)
        vars(twin).update(copy_of(vars(value), dataset, depth - 1))
        return twin
    raise TypeError(f"cannot copy a {kind.__name__}")


def _is_plain_sampler(kind: type) -> bool:
    has_slots = any(vars(base).get("__slots__") for base in kind.__mro__)
    is_more = has_slots or hasattr(kind, "__del__") or hasattr(kind, "__getitem__")
    return hasattr(kind, "__iter__") and not is_more
