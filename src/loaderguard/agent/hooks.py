"""Every place at which the agent enters a job.

An epoch begins in a loader's `__iter__`. Each reader that is started meanwhile gets a ticket to
that epoch's file, and records its batches there. The iterator's `__next__` counts the batches and
the wait. Updates of the model tell training from evaluation.
"""

from __future__ import annotations

import functools
import os
import sys
import threading
import time
from collections.abc import Generator
from typing import Any, Callable, Iterator

from . import any_loader, frameworks
from .consumer import ByIdentity, Consumer
from .epochs import Epoch
from .frameworks import Fetcher, Loader
from .reach import names_in
from .reader import Reader, Ticket
from .safety import After, around, is_wrapped, keep_from_the_compiler, safely, spied_on

_TICKET = "_loaderguard_ticket"
_consumer = Consumer()
_thread = threading.local()
"""Its `epoch` is the one that this thread is starting."""
_followed_fetchers: set[str] = set()
_backwards: list[tuple[Any, str, Any]] = []


def after_import(name: str, loader: Any) -> None:
    """Install a module's hooks as soon as it has run, before anything can copy its names."""
    if not hasattr(loader, "__dict__") or not hasattr(loader, "exec_module"):
        return

    def before(module: Any) -> After | None:
        if module.__name__ != name:
            return None
        del loader.exec_module
        return lambda _, error: None if error else _install(name, sys.modules[name])

    around(loader, "exec_module", before)


def _install(name: str, module: Any) -> None:
    for install in INSTALLERS[name]:
        install(module)


def _wrap(path: str, before: Callable[..., After | None], module: Any) -> None:
    """A release that lacks the name is left as it is."""
    *owners, name = path.split(".")
    owner = functools.reduce(lambda it, key: getattr(it, key, None), owners, module)
    if hasattr(owner, name):
        around(owner, name, before)


# Loaders, in the consumer


def _follow_loader(seam: Loader, module: Any) -> None:
    import multiprocessing.process

    _wrap(f"{seam.name}.__init__", _building, module)
    _wrap(f"{seam.name}.{seam.starts}", functools.partial(_starting, seam.fetchers), module)
    around(multiprocessing.process.BaseProcess, "start", _starting_a_process)


def _building(loader: Any, *_: Any) -> After:
    def after(_: Any, error: BaseException | None) -> None:
        if error is None and not _is_a_worker():
            _consumer.note_built(loader)
            if _iterates_by_itself(type(loader)):
                around(type(loader), "__iter__", functools.partial(_starting, None))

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


def _starting(fetchers: str | None, loader: Any, *_: Any) -> After | None:
    if getattr(_thread, "epoch", None) is not None and _thread.epoch.series.loader() is loader:
        return None
    if _is_a_worker():
        return None
    has_readers = fetchers in _followed_fetchers
    epoch = _consumer.begin(loader, has_readers=has_readers)
    if epoch is None:
        return None
    outer, _thread.epoch, since = getattr(_thread, "epoch", None), epoch, time.perf_counter()

    def after(iterator: Any, error: BaseException | None) -> Any:
        _thread.epoch = outer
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
    earlier = _consumer.epoch_of.get(iterator)
    if earlier is not None and earlier is not epoch:
        earlier.close()
    _consumer.epoch_of.set(iterator, epoch)
    _follow_iterators(type(iterator))


def _follow_iterators(kind: Any) -> None:
    if hasattr(kind.__next__, "__code__"):
        around(kind, "__next__", _taking)
    if hasattr(kind, frameworks.RESTARTS):
        around(kind, frameworks.RESTARTS, _restarting)


def _restarting(iterator: Any, *_: Any) -> After | None:
    earlier = _consumer.epoch_of.get(iterator)
    loader = earlier and earlier.series.loader()
    started = None if loader is None else _starting(next(iter(_followed_fetchers), None), loader)
    return started and (lambda _, error: started(iterator, error))


def _taking(iterator: Any, *_: Any) -> After | None:
    epoch = _consumer.epoch_of.get(iterator) or getattr(_thread, "epoch", None)
    return None if epoch is None or epoch.is_in_next else _taking_from(epoch)


def _taking_from(epoch: Epoch) -> After:
    epoch.is_in_next, since = True, time.perf_counter()

    def after(batch: Any, error: BaseException | None) -> None:
        epoch.is_in_next = False
        if epoch.progress.is_closed:
            return
        epoch.note_wait(since)
        if error is None:
            _consumer.note_batch(epoch, batch)
        elif isinstance(error, StopIteration):
            _consumer.note_end(epoch)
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


# Readers, in any process


def _starting_a_process(process: Any) -> None:
    """The process object reaches the child under every start method."""
    epoch = getattr(_thread, "epoch", None)
    if epoch is not None:
        vars(process)[_TICKET] = epoch.ticket()


def _own_ticket() -> Any:
    module: Any = sys.modules.get("multiprocessing.process")
    return module and vars(module.current_process()).get(_TICKET)


def _is_a_worker() -> bool:
    return _own_ticket() is not None


class _Reading:
    """A fetcher's current epoch. It is opened at the first batch, by when the link leads to it."""

    def __init__(self, ticket: Ticket) -> None:
        self.ticket, self.attempt = ticket, time.monotonic_ns()
        self.reader: Reader | None = None
        self.is_open = self.sees_samples = False


_readings: ByIdentity[_Reading] = ByIdentity()


def _follow_fetcher(seam: Fetcher, module: Any) -> None:
    kind = getattr(module, seam.name, None)
    if not hasattr(kind, "fetch"):
        return
    if seam.begins != "__init__":
        around(kind, "__init__", _handing_out_a_ticket)
    around(kind, seam.begins, _beginning)
    around(kind, "fetch", functools.partial(_fetching, seam))
    _followed_fetchers.add(seam.module)


def _handing_out_a_ticket(fetcher: Any, *_: Any) -> None:
    """Such a fetcher is made by the consumer, and then sent to its thread or process."""
    if getattr(_thread, "epoch", None) is not None:
        vars(fetcher)[_TICKET] = _thread.epoch.ticket()


def _beginning(fetcher: Any, *_: Any) -> None:
    epoch = getattr(_thread, "epoch", None)
    ticket = vars(fetcher).get(_TICKET) or (epoch and epoch.ticket())
    if not ticket and not getattr(_thread, "is_fetching", False):
        ticket = _own_ticket()
    if ticket:
        _readings.set(fetcher, _Reading(Ticket(*ticket)))


def _fetching(seam: Fetcher, fetcher: Any, indices: Any = None, *_: Any) -> After | None:
    reading = _readings.get(fetcher)
    if reading is None:
        return None
    attributes = vars(fetcher)
    collate, is_batched = attributes[seam.collate], bool(attributes.get(seam.is_batched, True))
    if not reading.is_open:
        reading.is_open = True
        is_own = collate is not None and not frameworks.is_default_collate(collate)
        reading.sees_samples = is_batched and is_own
        reading.reader = Reader.open(reading.ticket, reading.attempt, fetcher.dataset)
        if reading.reader is not None:
            others = {"collate_fn": collate, "the stream": attributes.get("dataset_iter")}
            reading.reader.begin(others, sees_samples=reading.sees_samples)
    reader = reading.reader
    if reader is None:
        return None
    was_fetching, _thread.is_fetching = getattr(_thread, "is_fetching", False), True
    if reader.before(indices, is_batched=is_batched) and reading.sees_samples:
        attributes[seam.collate] = spied_on(collate, reader.see_samples)

    def after(batch: Any, error: BaseException | None) -> None:
        attributes[seam.collate], _thread.is_fetching = collate, was_fetching
        if error is not None:
            reader.fail(error)
        else:
            reader.after(batch, is_batched=is_batched)

    return after


# The model


def note_update(*_: Any) -> None:
    _consumer.note_update()


def _stepping(*_: Any) -> None:
    if not frameworks.is_being_compiled():
        safely(_note_step)


def _note_step() -> None:
    _stop_following_backward()
    note_update()


def _follow_optimizer(name: str, module: Any) -> None:
    add_hook = [*filter(None, [getattr(module, frameworks.STEP_HOOK, None)])]

    def building(optimizer: Any, *_: Any) -> After:
        if add_hook:
            add_hook.pop()(_stepping)
        return lambda _, error: None if error else _consumer.note_optimizer(optimizer)

    _wrap(f"{name}.__init__", building, module)


def _follow_backward(path: str, module: Any) -> None:
    """A backward pass stands for an update, until an optimizer has told us of a step."""
    *owners, name = path.split(".")
    owner = functools.reduce(getattr, owners, module)
    _backwards.append((owner, name, getattr(owner, name)))
    around(owner, name, note_update)


def _stop_following_backward() -> None:
    while _backwards:
        owner, name, original = _backwards.pop()
        if is_wrapped(getattr(owner, name)):
            setattr(owner, name, original)


def _replicating(model: Any, *_: Any) -> After:
    def after(_: Any, error: BaseException | None) -> None:
        if error is None:
            _consumer.process.group = frameworks.lowest_rank_of(model)
            _consumer.write()

    return after


def _flagging(field: str, *_: Any) -> None:
    if not getattr(_consumer.process, field):
        setattr(_consumer.process, field, True)
        _consumer.write()


def _saving(*_: Any) -> After:
    return lambda _, error: None if error else _consumer.note_save()


# The driver of `audit FILE:NAME`


def also_install(module: str, install: Callable[[Any], None]) -> None:
    INSTALLERS.setdefault(module, []).append(install)


def take_for_data_parallel() -> None:
    _consumer.process.group = 0


def iterate_any(loader: Any) -> Iterator[Any]:
    """A loader that is no framework's is recorded too, by its batches."""
    if is_wrapped(type(loader).__iter__) or frameworks.derives_from(loader, "DataLoader"):
        return iter(loader)  # type: ignore[no-any-return]
    epoch = _consumer.begin(loader, has_readers=False)
    assert epoch is not None
    any_loader.follow_the_dataset(loader, epoch)
    return followed(iter(loader), epoch)


def _after_a_fork() -> None:
    vars(_thread).clear()
    _consumer.forget_the_parents()


def _installers() -> dict[str, list[Callable[[Any], None]]]:
    partial = functools.partial
    pairs: list[tuple[str, Callable[[Any], None]]] = [
        *((seam.module, partial(_follow_loader, seam)) for seam in frameworks.LOADERS),
        *((seam.module, partial(_follow_fetcher, seam)) for seam in frameworks.FETCHERS),
        *((m, partial(_wrap, f"{name}.__next__", _taking)) for m, name in frameworks.ITERATORS),
        *((m, partial(_follow_optimizer, name)) for m, name in frameworks.OPTIMIZERS),
        *((m, partial(_follow_backward, path)) for m, path in frameworks.BACKWARDS),
        *((m, partial(_wrap, path, _saving)) for m, path in frameworks.SAVES),
        *((m, partial(_wrap, f"{name}.__init__", _replicating)) for m, name in frameworks.REPLICAS),
        *((m, partial(_wrap, path, partial(_flagging, f))) for m, path, f in frameworks.FLAGS),
        (frameworks.COMPILER, lambda _: keep_from_the_compiler(frameworks.compilers_disable())),
    ]
    return {module: [install for m, install in pairs if m == module] for module, _ in pairs}


INSTALLERS = _installers()
os.register_at_fork(after_in_child=_after_a_fork)
