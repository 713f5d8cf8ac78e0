"""Follows a loader in the consumer: its constructor, the start of each epoch, and each `next`."""

from __future__ import annotations

import functools
import time
from collections.abc import Generator
from typing import Any, Iterator

from . import frameworks
from .consumer import CONSUMER
from .epochs import Epoch
from .frameworks import Loader
from .reach import names_in
from .reader_hooks import FOLLOWED, THREAD, is_a_worker, starting_a_process
from .safety import After, around, around_if_there, is_wrapped, safely


def follow_loader(seam: Loader, module: Any) -> None:
    import multiprocessing.process

    around_if_there(f"{seam.name}.__init__", _building, module)
    around_if_there(
        f"{seam.name}.{seam.starts}", functools.partial(_starting_with, seam.fetchers), module
    )
    around(multiprocessing.process.BaseProcess, "start", starting_a_process)


def _building(loader: Any, *_: Any) -> After:
    def after(_: Any, error: BaseException | None) -> None:
        if error is None and not is_a_worker():
            CONSUMER.note_built(loader)
            if _iterates_by_itself(type(loader)):
                around(type(loader), "__iter__", functools.partial(_starting, False))

    return after


def _iterates_by_itself(kind: Any) -> bool:
    """Whether a subclass reads its batches with none of its framework's machinery."""
    method = kind.__iter__
    is_a_librarys = frameworks.root_of(method) in frameworks.LIBRARIES
    if is_wrapped(method) or is_a_librarys or not hasattr(method, "__code__"):
        return False
    codes = [
        getattr(m, "__code__", None)
        for base in kind.__mro__
        if frameworks.root_of(base) not in frameworks.LIBRARIES
        for m in vars(base).values()
    ]
    return not any(names_in(code) & {"__iter__", "_get_iterator"} for code in filter(None, codes))


def _starting_with(fetchers: str | None, loader: Any, *_: Any) -> After | None:
    return _starting(fetchers in FOLLOWED, loader)


def _starting(has_readers: bool, loader: Any, *_: Any) -> After | None:
    if getattr(THREAD, "epoch", None) is not None and THREAD.epoch.series.loader() is loader:
        return None
    if is_a_worker():
        return None
    epoch = CONSUMER.begin(loader, has_readers=has_readers)
    if epoch is None:
        return None
    outer, THREAD.epoch, since = getattr(THREAD, "epoch", None), epoch, time.perf_counter()

    def after(iterator: Any, error: BaseException | None) -> Any:
        THREAD.epoch = outer
        epoch.progress.waited = 0.0  # A resume may have taken batches already.
        epoch.note_wait(since)
        if error is not None:
            epoch.progress.has_failed = True
            epoch.close()
            return None
        if isinstance(iterator, Generator) or type(iterator).__module__ == "builtins":
            return followed(iterator, epoch)
        if iterator is not None:
            _bind(iterator, epoch)
        return None

    return after


def _bind(iterator: Any, epoch: Epoch) -> None:
    earlier = CONSUMER.epoch_of.get(iterator)
    if earlier is not None and earlier.series is not epoch.series:
        epoch.close()  # The loader has only handed on the iterator of another.
        return
    if earlier is not None and earlier is not epoch:
        earlier.close()
    CONSUMER.epoch_of.set(iterator, epoch)
    _follow_iterators(type(iterator))


def _follow_iterators(kind: Any) -> None:
    if hasattr(kind.__next__, "__code__"):
        around(kind, "__next__", taking)
    if hasattr(kind, frameworks.RESTARTS):
        around(kind, frameworks.RESTARTS, _restarting)


def _restarting(iterator: Any, *_: Any) -> After | None:
    earlier = CONSUMER.epoch_of.get(iterator)
    loader = earlier and earlier.series.loader()
    if earlier is None or loader is None:
        return None
    started = _starting(earlier.start.setup.has_readers, loader)
    return started and (lambda _, error: started(iterator, error))


def taking(iterator: Any, *_: Any) -> After | None:
    epoch = CONSUMER.epoch_of.get(iterator) or getattr(THREAD, "epoch", None)
    return None if epoch is None or epoch.is_in_next else _taking_from(epoch)


def _taking_from(epoch: Epoch) -> After:
    epoch.is_in_next, since = True, time.perf_counter()

    def after(batch: Any, error: BaseException | None) -> None:
        epoch.is_in_next = False
        if epoch.progress.is_closed:
            return
        epoch.note_wait(since)
        if error is None:
            CONSUMER.note_batch(epoch, batch)
        elif isinstance(error, StopIteration):
            CONSUMER.note_end(epoch)
        else:
            epoch.progress.has_failed = True
            epoch.write()

    return after


def followed(iterator: Iterator[Any], epoch: Epoch) -> Iterator[Any]:
    """The same batches, for an iterator whose class cannot be patched."""
    try:
        while True:
            after = safely(_taking_from, epoch) or (lambda *_: None)
            try:
                batch = [next(iterator)]
            except BaseException as error:
                safely(after, None, error)
                if isinstance(error, StopIteration):
                    return
                raise
            safely(after, batch[0], None)
            yield batch.pop()  # The batch is not held while the job works on it.
    finally:
        safely(epoch.close)
