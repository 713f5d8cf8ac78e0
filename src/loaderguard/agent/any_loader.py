"""Follows the reads of a hand-written loader's dataset, for the driver of `audit FILE:NAME`.

Such a loader has no fetcher, so its dataset's class is patched. That is never done in a real job.
"""

from __future__ import annotations

import os
import threading
from typing import Any

from . import inheritance
from .epochs import Epoch
from .reach import reach
from .reader import Reader
from .safety import After, around

_current: dict[int, tuple[Epoch, dict[int, Reader]]] = {}
"""By dataset: its latest epoch, and each thread's reader."""
_thread = threading.local()


def follow_the_dataset(loader: Any, epoch: Epoch) -> None:
    for dataset in getattr(loader, "__dict__", {}).values():
        kind = type(dataset)
        is_python = hasattr(getattr(kind, "__getitem__", None), "__code__")
        if is_python and hasattr(kind, "__len__") and not hasattr(kind, "__iter__"):
            name = epoch.start.loader
            objects = reach({kind.__name__: dataset}).objects
            inheritance.BY_LOADER[name] = inheritance.Inheritance(
                objects, inheritance.BY_LOADER.get(name)
            )
            _current[id(dataset)] = epoch, {}
            around(kind, "__getitem__", _reading)
            return


def _reading(dataset: Any, index: Any = None, *_: Any) -> After | None:
    if id(dataset) not in _current or getattr(_thread, "is_reading", False):
        return None
    epoch, readers = _current[id(dataset)]
    number = os.getpid() << 20 | threading.get_ident() >> 12 & 0xFFFFF
    if number not in readers:
        readers[number] = Reader.for_probes_only(epoch.path, epoch.start, number, dataset)
    reader, _thread.is_reading = readers[number], True
    reader.before(index, is_batched=False)

    def after(sample: Any, error: BaseException | None) -> None:
        _thread.is_reading = False
        if error is None:
            reader.after(sample, is_batched=False)
        else:
            reader.fail(error)

    return after
