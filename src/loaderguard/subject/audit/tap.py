"""Reports each read of the user's dataset, from whichever process makes it.

The dataset's class is patched, and the dataset is not wrapped, because a `worker_init_fn` must
still find the user's own object in its worker.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import numbers
import os
import threading
import zlib
from typing import Any, Callable, Iterator

from ...protocol.folder import RunFolder
from . import fingerprints
from .copies import Collection, large_collections
from .events import SampleRead, StreamEnded, Tapped
from .generators import Generator, generators_in, seed_all
from .handles import pausing_after_seeks

_PROVOKED_READS = 200
_MEASURE_AFTER_GROWTH = 1.5

_taps: dict[int, Tap] = {}
_patched: set[tuple[type, str]] = set()


def is_stream(dataset: Any) -> bool:
    bases = {each.__name__ for each in type(dataset).__mro__}
    return "IterableDataset" in bases or not hasattr(dataset, "__getitem__")


def length_of(sized: Any) -> int | None:
    try:
        return len(sized)
    except Exception:  # Frameworks raise errors of their own for a stream.
        return None


def tap(dataset: Any, folder: RunFolder, pins_draws: bool, collate: Any = None) -> Tap | None:
    """None if the dataset is of a type that must not be patched, such as an array."""
    # A subset passes on the indices of the whole dataset, which are the same for every rank.
    while type(dataset).__name__ == "Subset" and hasattr(dataset, "dataset"):
        dataset = dataset.dataset
    if id(dataset) not in _taps:
        methods = ["__iter__"] if is_stream(dataset) else ["__getitem__", "__getitems__"]
        kind = type(dataset)
        if hasattr(kind, "dtype") or not hasattr(kind, methods[0]):
            return None
        try:
            for method in methods:
                _patch(kind, method)
        except TypeError:  # The type is built in.
            return None
        _taps[id(dataset)] = Tap(dataset, folder, pins_draws, collate)
    return _taps[id(dataset)]


def place_of(function: Any) -> tuple[str, int, str] | None:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return None if code is None else (code.co_filename, code.co_firstlineno, code.co_name)


def _patch(kind: type, method: str) -> None:
    original = getattr(kind, method, None)
    if original is None or (kind, method) in _patched:
        return

    @functools.wraps(original)
    def tapped(dataset: Any, *args: Any, **kwargs: Any) -> Any:
        call = functools.partial(original, dataset, *args, **kwargs)
        own = _taps.get(id(dataset))
        if own is None or own.is_reading:
            return call()
        if method == "__iter__":
            return own.stream(call)
        return own.read(call, args[0], many=method == "__getitems__") if args else call()

    setattr(kind, method, tapped)
    _patched.add((kind, method))


class Tap:
    def __init__(self, dataset: Any, folder: RunFolder, pins_draws: bool, collate: Any) -> None:
        self.roots = {type(dataset).__name__: dataset, "collate_fn": collate}
        self.provokes_seeks = False
        self._folder = folder
        self._pins_draws = pins_draws
        self._name = type(dataset).__name__
        self._dataset = dataset
        self._thread = threading.local()
        self._parent = os.getpid()
        self._collections: list[Collection] = large_collections(self.roots)
        self._pid = 0
        self._generators: dict[str, Generator] = {}
        self._states: dict[str, str] = {}
        self._reads = self._measured_at = 0

    @property
    def is_reading(self) -> bool:
        """A dataset may call itself, and only the outermost call is a read."""
        return getattr(self._thread, "is_reading", False)

    def read(self, call: Callable[[], Any], index: Any, many: bool) -> Any:
        is_first = self._pid != os.getpid()
        if is_first:
            self._start()
        with self._reading(zlib.crc32(_key(index).encode())):
            result = call()
        is_list = many and isinstance(result, list) and len(result) == len(index)
        for each, sample in zip(index, result) if is_list else [(index, result)]:
            self._report(f"{self._name}[{_key(each)}]", sample)
        if is_first:  # The read may have made a generator.
            self._find_generators()
        return result

    def stream(self, call: Callable[[], Any]) -> Iterator[Any]:
        self._start()
        with self._reading(0):
            iterator = call()
        return self._samples_of(iterator)

    def _samples_of(self, iterator: Iterator[Any]) -> Iterator[Any]:
        position = 0
        while True:
            try:
                with self._reading(position):
                    sample = next(iterator)
            except StopIteration:
                self._folder.emit(StreamEnded())
                return
            self._report(None, sample)
            if not position:
                self._find_generators(iterator=iterator)
            position += 1
            yield sample

    def _start(self) -> None:
        if self._pid != os.getpid():
            self._pid, self._reads, self._measured_at = os.getpid(), 0, 0
            dataset, streams = self._dataset, is_stream(self._dataset)
            method = getattr(type(dataset), "__iter__" if streams else "__getitem__")
            self._folder.emit(Tapped(None if streams else length_of(dataset), place_of(method)))
        self._find_generators()

    def _find_generators(self, **more: Any) -> None:
        self._generators = generators_in({**self.roots, **more})
        self._states = {name: each.digest() for name, each in self._generators.items()}

    @contextlib.contextmanager
    def _reading(self, seed: int) -> Iterator[None]:
        if self._pins_draws:
            seed_all(self._generators, seed)
        provokes = self.provokes_seeks and self._reads < _PROVOKED_READS
        self._thread.is_reading = True
        try:
            with pausing_after_seeks() if provokes else contextlib.nullcontext():
                yield
        finally:
            self._thread.is_reading = False

    def _report(self, key: str | None, sample: Any) -> None:
        old = self._states
        new = self._states = {name: each.digest() for name, each in self._generators.items()}
        draws = {name: old[name] + now for name, now in new.items() if old.get(name, now) != now}
        self._folder.emit(SampleRead(key, fingerprints.of_sample(sample), draws))
        self._reads += 1
        if self._pid != self._parent and self._reads >= self._measured_at * _MEASURE_AFTER_GROWTH:
            self._measured_at = self._reads
            for copied in filter(None, (each.copied(self._reads) for each in self._collections)):
                self._folder.emit(copied)


def _key(index: Any) -> str:
    if isinstance(index, numbers.Integral):
        return str(index)
    return fingerprints.digest(repr(fingerprints.of_sample(index)).encode())
