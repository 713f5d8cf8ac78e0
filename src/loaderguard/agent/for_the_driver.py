"""What the driver of `audit FILE:NAME` asks of the agent, such as to follow a hand-written loader.

Such a loader has no fetcher, so its dataset's class is patched. That is never done in a real job.
"""

from __future__ import annotations

import os
import threading
from typing import Any, Callable, Iterator

from . import frameworks, inheritance
from .consumer import CONSUMER
from .epochs import Epoch
from .hooks import INSTALLERS
from .loader_hooks import followed
from .reach import reach
from .reader import Reader
from .safety import After, around, is_wrapped

_current: dict[int, tuple[Epoch, dict[int, Reader]]] = {}
"""By dataset: its latest epoch, and each thread's reader."""
_thread = threading.local()


def also_install(module: str, install: Callable[[Any], None]) -> None:
    INSTALLERS.setdefault(module, []).append(install)


def take_for_data_parallel() -> None:
    CONSUMER.process.group = 0


def note_update() -> None:
    CONSUMER.note_update()


def iterate(loader: Any) -> Iterator[Any]:
    """A loader that is no framework's is recorded too, by its batches."""
    if is_wrapped(type(loader).__iter__) or frameworks.derives_from(loader, "DataLoader"):
        return iter(loader)  # type: ignore[no-any-return]
    epoch = CONSUMER.begin(loader, has_readers=False)
    assert epoch is not None
    _follow_the_dataset(loader, epoch)
    return followed(iter(loader), epoch)


def _follow_the_dataset(loader: Any, epoch: Epoch) -> None:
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
