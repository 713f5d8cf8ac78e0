"""Records each batch where it is read: in a worker, or in the consumer if there are none."""

from __future__ import annotations

import json
import os
from array import array
from dataclasses import replace
from typing import Any, NamedTuple, Sequence

from ..core.stacks import Frame
from ..protocol import records
from ..protocol.records import EpochStart, Probe, Read, Setup, StreamEnd, is_kept
from . import digests, frameworks
from .describe import base_of
from .digests import Columns
from .memory import is_array, memory_of
from .probes import FIRST_BATCHES, Prober, parted_fields
from .safety import append

_FIRST_SAMPLES = 2048
_LEAST_FIRST_SAMPLES = 32
"""The start of an epoch is recorded whole, as its order matters."""
_LEAST_BUDGET = 64
_HIGHEST_LEVEL = 48
_PROBE_AFTER_GROWTH = 1.6


class Ticket(NamedTuple):
    """Tells a reader where its records go. It travels as a plain tuple."""

    path: str
    """The epoch's file. For persistent workers, a link that leads to that of the current epoch."""
    reader: int


class Reader:
    """One reader's records of one epoch."""

    def __init__(
        self, path: str, start: EpochStart, reader: int, attempt: int, dataset: Any
    ) -> None:
        self._path, self._start, self._setup = path, start, start.setup
        self._reader, self._attempt = reader, attempt
        self._base, self._subsets = base_of(dataset)
        readers = start.world_size * max(1, start.setup.workers)
        self._first_samples = max(_LEAST_FIRST_SAMPLES, _FIRST_SAMPLES // readers)
        self._budget = max(_LEAST_BUDGET, records.SAMPLES_KEPT // readers)
        self._room = self._budget + self._budget // 4
        length = 0 if start.setup.is_stream else start.setup.length or 0
        self._level = (max(0, length - 1) // records.SAMPLES_KEPT).bit_length()
        self._batches = self._samples = self._dropped = self._next_probe = 0
        self._prober: Prober | None = None
        self._is_probing = self._has_ended = self._is_uncollated = False
        self._keys: list[int] | None = None
        self._kept: Sequence[int] | None = None
        """The places in this batch of the samples to record, or None for all."""
        self._columns: Columns | None = None
        self._size = 0
        self._wants_samples = True

    @classmethod
    def open(cls, ticket: Ticket, attempt: int, dataset: Any) -> Reader | None:
        path = os.path.realpath(ticket.path)
        try:
            with open(path, "rb") as file:
                file.seek(records.PROGRESS_BYTES)
                fields = json.loads(file.readline())["EpochStart"]
        except FileNotFoundError:  # The epoch is no longer kept.
            return None
        start = EpochStart(**{**fields, "setup": Setup(**fields["setup"])})
        start.setup.reads_at = fields["setup"]["reads_at"] and Frame(**fields["setup"]["reads_at"])
        return cls(path, start, ticket.reader, attempt, dataset)

    @classmethod
    def for_probes_only(cls, path: str, start: EpochStart, reader: int, dataset: Any) -> Reader:
        """The consumer records this epoch's samples itself."""
        setup = replace(
            start.setup, dataset=type(dataset).__name__, is_stream=False, batch_size=None
        )
        probing = cls(path, replace(start, setup=setup), reader, 0, dataset)
        probing._first_samples, probing._level = 0, _HIGHEST_LEVEL
        probing.begin({}, sees_samples=True)
        return probing

    def begin(self, others: dict[str, Any], *, sees_samples: bool) -> None:
        """`others` is what the reading runs besides the dataset."""
        read = None if self._setup.is_stream else getattr(type(self._base), "__getitem__", None)
        roots = {self._setup.dataset: self._base, **others}
        self._prober = Prober(self._start, roots, getattr(read, "__code__", None))
        described = self._prober.describe(self._reader, self._attempt, sees_samples=sees_samples)
        append(self._path, described.line())

    def before(self, indices: Any, *, is_batched: bool) -> bool:
        """Returns whether this batch's samples are wanted."""
        self._columns = self._keys = self._kept = None
        self._is_probing = self._prober is not None and self._batches >= self._next_probe
        if not self._setup.is_stream:
            self._keys = self._keys_of(indices, is_batched)
            self._size = len(self._keys)
            self._choose(self._keys)
            if not self._keys:  # The indices are on another device, so the batch is only counted.
                self._size, self._kept = digests.length_of(indices) if is_batched else 1, []
        if self._is_probing and self._prober is not None:
            self._prober.before(self._batches, self._keys or [])
        return self._wants_samples and (self._kept is None or bool(self._kept))

    def see_samples(self, samples: Any) -> None:
        """This is called before the job's collate function, which may change them."""
        keys = self._keys
        if not isinstance(samples, list) or (keys is not None and len(samples) != len(keys)):
            return
        self._size = len(samples)
        present = [at for at, sample in enumerate(samples) if sample is not None]
        self._dropped += len(samples) - len(present)
        if self._kept is not None or len(present) < len(samples):
            self._kept = present if self._kept is None else sorted({*present} & {*self._kept})
            samples = [samples[at] for at in self._kept]
        self._columns = digests.of_samples(samples) if samples else {}
        # A stream of objects that show nothing of their contents is known by its batches instead.
        is_first_of_a_stream = keys is None and not self._batches and len(samples) > 2
        if is_first_of_a_stream and any(_is_opaque(column) for column in self._columns.values()):
            self._columns, self._wants_samples = None, False

    def after(self, batch: Any, *, is_batched: bool) -> None:
        trace = self._prober.stop_tracing() if self._is_probing and self._prober else None
        has_samples = self._columns is not None
        columns = self._columns if self._columns is not None else self._digest(batch, is_batched)
        self._columns = None
        level = 0 if self._samples < self._first_samples else self._level
        if self._keys is None:
            keys, columns = self._sampled_stream(columns)
        else:
            keys = self._keys if self._kept is None else [self._keys[at] for at in self._kept]
        self._samples += self._size
        lines = b""
        # A short batch is always written, so that the count of samples is exact.
        if keys or self._size < (self._setup.batch_size or 0):
            fields = {name: digests.packed(column) for name, column in columns.items()}
            place = self._reader, self._attempt, self._batches, self._samples
            lines = Read(
                *place, level, array("q", keys).tobytes().hex(), fields, self._dropped
            ).line()
        if self._is_probing and self._prober is not None:
            probe = Probe(self._reader, self._attempt, self._batches, self._samples, trace=trace)
            probe.keys = (self._keys or [])[: max(trace.reads if trace else 0, 16)]
            probe.sizes = {name: len(column[0]) for name, column in columns.items() if column}
            if has_samples and self._kept is None and self._batches < FIRST_BATCHES:
                probe.parted = parted_fields(columns, batch)
            lines += self._prober.after(probe).line()
            self._next_probe = max(self._batches + 1, int(self._batches * _PROBE_AFTER_GROWTH))
        if lines:
            append(self._path, lines)
        self._batches += 1
        self._spend(len(keys) if level == self._level else 0)

    def fail(self, error: BaseException) -> None:
        self._columns = None
        if self._prober is not None:
            self._prober.stop_tracing()
        if type(error).__name__ not in frameworks.ENDS_OF_A_STREAM:
            self._batches += 1
        elif self._setup.is_stream and not self._has_ended:
            self._has_ended = True
            end = StreamEnd(self._reader, self._attempt, self._batches, self._samples)
            append(self._path, end.line())

    def _keys_of(self, indices: Any, is_batched: bool) -> list[int]:
        if is_array(indices):
            indices = [] if memory_of(indices) is None else indices.tolist()
        if not isinstance(indices, (list, range)) and not (is_batched and type(indices) is tuple):
            indices = [] if is_batched else [indices]
        if indices and type(indices[0]) is not int and is_array(indices[0]):
            indices = [index.tolist() for index in indices if memory_of(index) is not None]
        try:
            keys = array("q", indices).tolist()
        except (TypeError, OverflowError):
            return digests.whole_digests({"": [digests.bytes_of(index) for index in indices]})
        try:
            for subset in self._subsets:
                keys = _looked_up(subset, keys)
        except (IndexError, KeyError, TypeError):  # The read itself is about to fail.
            return []
        return keys

    def _choose(self, keys: list[int]) -> None:
        if self._level and self._samples >= self._first_samples:
            level = self._level
            self._kept = [at for at, key in enumerate(keys) if is_kept(key, level)]

    def _digest(self, batch: Any, is_batched: bool) -> Columns:
        if self._kept is not None and not self._kept:
            return {}
        if self._keys is None:
            return self._digest_a_stream(batch, is_batched)
        if not is_batched and self._size == 1:
            return digests.of_samples([batch])
        return _only(digests.of_batch(batch, self._size), self._kept)

    def _digest_a_stream(self, batch: Any, is_batched: bool) -> Columns:
        """A batch whose samples cannot be told apart counts as one sample."""
        if not self._batches and self._prober is None:
            self._is_uncollated = digests.is_a_list_of_samples(batch, self._setup.batch_size)
        if self._is_uncollated and type(batch) is list and batch:
            columns = digests.of_samples(batch)
        else:
            columns = digests.of_batch(batch) if is_batched else {}
        if is_batched and not columns:
            lengths = {digests.length_of(leaf) for _, leaf in digests.leaves_of(batch)}
            if len(lengths) == 1 and 0 not in lengths:  # Its values are on another device.
                self._size = lengths.pop()
                return {}
        columns = columns or digests.of_samples([batch])
        self._size = len(next(iter(columns.values()), ()))
        return columns

    def _sampled_stream(self, columns: Columns) -> tuple[list[int], Columns]:
        keys, self._kept = digests.whole_digests(columns), None
        self._choose(keys)
        if self._kept is None:
            return keys, columns
        return [keys[at] for at in self._kept], _only(columns, self._kept)

    def _spend(self, recorded: int) -> None:
        """The records of an epoch of any length stay within a few times the budget."""
        self._room -= recorded
        if self._room <= 0:
            self._level = min(self._level + 2, _HIGHEST_LEVEL)
            self._room = self._budget // 4


def _is_opaque(column: list[bytes]) -> bool:
    return all(digests.OPAQUE in value for value in column)


def _looked_up(subset: Any, keys: list[int]) -> list[int]:
    if not is_array(subset):
        return [int(subset[key]) for key in keys]
    return [] if memory_of(subset[:1]) is None else [*map(int, subset[keys].tolist())]


def _only(columns: Columns, kept: Sequence[int] | None) -> Columns:
    if kept is None:
        return columns
    return {name: [column[at] for at in kept] for name, column in columns.items()}
