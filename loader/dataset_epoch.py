"""How a dataset's epoch number reaches the copies that persistent worker processes hold.

Workers never call `set_epoch`. It may shuffle, count or compute, so copies that each ran it would
disagree. It runs once, in the consumer, and the workers get its result.
"""

import contextlib
import dis
import inspect
from types import CodeType
from typing import Any

_USUAL_NAMES = ("epoch", "_epoch")


def epoch_of(thing: Any) -> int | None:
    """The number that `set_epoch` last gave a dataset or sampler, if a usual attribute has it."""
    with contextlib.suppress(Exception):  # A `__getattr__` may raise anything.
        if hasattr(thing, "set_epoch"):
            epoch = getattr(thing, "epoch", getattr(thing, "_epoch", None))
            return epoch if type(epoch) is int else None
    return None


def changes_for_copies(dataset: Any) -> dict[str, int] | None:
    """The attributes that bring an older copy up to date, or None if only a new copy will do."""
    attributes = getattr(dataset, "__dict__", {})
    if any(_is_shared(attributes.get(name)) for name in _USUAL_NAMES):
        return {}
    method = getattr(dataset, "set_epoch", None)
    if not inspect.ismethod(method) or method.__self__ is not dataset:
        return None
    code = getattr(method, "__code__", None)
    if code is None or _operations(code) not in _PLAIN_SETTERS:
        return None
    *called, name = code.co_names
    is_plain = called in ([], ["int"]) and type(attributes.get(name)) is int
    return {name: attributes[name]} if is_plain else None


def _operations(code: CodeType) -> list[str]:
    return [instruction.opname for instruction in dis.get_instructions(code)]


def _store(self: Any, epoch: int) -> None:
    self.epoch = epoch


def _store_as_int(self: Any, epoch: int) -> None:
    self.epoch = int(epoch)


_PLAIN_SETTERS = [_operations(_store.__code__), _operations(_store_as_int.__code__)]
"""A method that compiles as one of these does has no effect but on one attribute."""


def _is_shared(number: Any) -> bool:
    """Hugging Face's datasets keep the number in a shared tensor, and timm's in a shared Value."""
    if type(number).__module__ == "multiprocessing.sharedctypes":
        return True
    return hasattr(number, "is_shared") and bool(number.is_shared())
