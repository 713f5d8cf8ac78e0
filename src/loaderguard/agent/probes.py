"""The closer look that a few batches of each epoch get: before they are read, and after."""

from __future__ import annotations

import itertools
import os
import resource
from collections import Counter
from typing import Any
from zlib import crc32

from .. import linux
from ..protocol.records import Draw, EpochStart, Probe, ReaderStart, Store
from . import digests, inheritance
from .digests import Columns, bytes_of
from .generators import generators_in
from .memory import is_array, shape_of
from .reach import LARGE, is_the_users, reach, settings_of, size_of
from .tracing import Tracer

FIRST_BATCHES = 3
"""So many batches of each reader get every kind of look."""
_SEEDS = frozenset(["seed", "manual_seed", "set_state", "setstate", "set_rng_state"])
_LOCKS = ("multiprocessing.synchronize", "multiprocessing.managers", "filelock")
_TRACED_EPOCHS = 3
_TRACED_READS = 128
_ROWS = 16
_LABEL_BYTES = 8
_PREFIX_BYTES = 128


class Prober:
    """One reader's, for one epoch."""

    def __init__(self, start: EpochStart, roots: dict[str, Any], reads: Any) -> None:
        found = reach(roots)
        self._start, self._reads = start, reads
        self._objects, self._names = found.objects, found.names
        self._generators = generators_in(found.objects)
        place = start.setup.reads_at
        self._shuffles = any(name in found.objects for name in self._generators) or (
            place is not None and is_the_users(place.file) and found.can_shuffle
        )
        self._inherited = inheritance.BY_LOADER.get(start.loader)
        self._stores = {
            name: value for name, value in found.objects.items() if self._is_a_store(value)
        }
        self._tracer: Tracer | None = None
        self._traced = 0

    def describe(self, reader: int, attempt: int, *, sees_samples: bool) -> ReaderStart:
        objects, self._objects = self._objects, {}  # They are not to be kept alive.
        modules = {str(type(value).__module__) for value in objects.values()}
        return ReaderStart(
            reader,
            attempt,
            settings_of(objects) if self._start.setup.is_persistent else {},
            bool(self._names & _SEEDS),
            self._shuffles,
            "lockf" in self._names or any(module.startswith(_LOCKS) for module in modules),
            sees_samples,
        )

    def before(self, batch: int, keys: list[int]) -> None:
        self._keys = keys[:_ROWS] if batch < FIRST_BATCHES else []
        self._fields: dict[tuple[int, int], list[Any]] = {}
        self._rows = {name: self._rows_of(store) for name, store in self._stores.items()}
        generators = self._generators if batch < FIRST_BATCHES else {}
        self._states = {name: generator.digest() for name, generator in generators.items()}
        self._offsets = self._inherited.offsets() if self._inherited else {}
        self._descriptors = linux.own_descriptor_count()
        wants_a_trace = batch < 2 or self._traced < _TRACED_READS
        if wants_a_trace and self._start.number < _TRACED_EPOCHS and Tracer.is_possible():
            self._traced += len(keys) or self._start.setup.batch_size or 1
            self._tracer = Tracer(self._reads)

    def stop_tracing(self) -> Any:
        tracer, self._tracer = self._tracer, None
        return tracer and tracer.finish()

    def after(self, probe: Probe) -> Probe:
        probe.pid, probe.memory = os.getpid(), linux.own_memory()
        probe.descriptors = linux.own_descriptor_count()
        probe.descriptor_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        probe.opened = probe.descriptors - self._descriptors
        states = (
            (name, old, self._generators[name].digest()) for name, old in self._states.items()
        )
        probe.draws = [Draw(name, old, new) for name, old, new in states if old != new]
        probe.stores = [
            Store(name, rows, self._rows_of(self._stores[name]))
            for name, rows in self._rows.items()
            if any(rows)
        ]
        if self._inherited:
            offsets = self._inherited.offsets().items()
            probe.moved_files = [
                name for name, now in offsets if self._offsets.get(name, now) != now
            ]
            probe.copies = self._inherited.copies()
        return probe

    def _is_a_store(self, value: Any) -> bool:
        if type(value) is dict:
            return type(next(iter(value), None)) is int
        is_plain = type(value).__module__ in ("builtins", "numpy", "torch")
        return is_plain and LARGE <= size_of(value) == self._start.setup.base_length

    def _rows_of(self, store: Any) -> list[int]:
        """An item that is missing, or is only a label or a path, is 0."""
        rows = []
        for key in self._keys:
            is_there = key in store if type(store) is dict else 0 <= key < len(store)
            item = store[key] if is_there else None
            if type(item) is dict:  # A field that the read adds is its output, and no change.
                item = [
                    item.get(name) for name in self._fields.setdefault((id(store), key), [*item])
                ]
            data = (
                bytes_of(item) if is_array(item) or isinstance(item, (list, tuple, dict)) else b""
            )
            rows.append(crc32(data) if len(data) > _LABEL_BYTES else 0)
        return rows


def parted_fields(samples: Columns, batch: Any) -> list[str]:
    """Two fields that both came through the collate function, but no longer side by side.

    Rows are compared by how they start, so that padding makes no difference.
    """
    size = len(next(iter(samples.values()), ()))
    tensors = (leaf for _, leaf in digests.leaves_of(batch) if type(leaf).__module__ == "torch")
    turned = [x.transpose(0, 1) for x in tensors if shape_of(x)[1:2] == (size,) != shape_of(x)[:1]]
    columns = [*digests.of_batch(batch, size).values(), *digests.of_batch(turned, size).values()]
    matches = {}
    for name, values in samples.items():
        length = min(_PREFIX_BYTES, *map(len, values))
        starts = [value[:length] for value in values]
        rows = ([row[:length] for row in column] for column in columns)
        same = [column for column in rows if Counter(column) == Counter(starts)]
        if same and len(set(starts)) > 1:
            matches[name] = starts, same
    for first, second in itertools.combinations(matches, 2):
        (one, its_rows), (other, the_others_rows) = matches[first], matches[second]
        pairs = Counter(zip(one, other))
        if all(Counter(zip(a, b)) != pairs for a in its_rows for b in the_others_rows):
            return [first, second]
    return []
