"""Sources turn one request into one batch. They run wherever the reading happens."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from . import checksum
from .collate import Allocate, collate_as_read, default_collate
from .errors import StoppedError, stop_iteration_error
from .lifecycle import Running
from .messages import Checkpoint, Replay

Collate = Callable[[Any], Any]


class EndOfStream(Exception):  # noqa: N818 - not an error
    """Marks the end of a stream. StopIteration cannot, as a dataset may raise it by mistake."""


class Source:
    checkpoint: Checkpoint | None = None
    """For a stream, what has been read in this pass."""

    def __init__(self, dataset: Any, collate: Collate, *, batched: bool = True) -> None:
        """Unless `batched`, each request is for one sample, and `collate` is given just that."""
        self.dataset = dataset
        self.collate = collate
        self.batched = batched
        self.runs_in: Running | None = None
        self.allocate: Allocate = np.empty
        self.cursor: Any = [0]
        """Which sample is being read, for the error after a timeout. It may be shared memory."""

    def _is_watched(self) -> bool:
        """Whether anything needs to see or stop a batch between two of its samples."""
        return self.runs_in is not None or type(self.cursor) is not list

    def begin(self, work: Any) -> None:
        """Prepare for a new pass."""

    def end(self) -> None:
        """Let go of the pass, so that its `finally` and `with` blocks run."""

    def fetch(self, indices: Any) -> Any:
        raise NotImplementedError

    def describe(self, cursor: int, indices: Any) -> str:
        raise NotImplementedError


class MapSource(Source):
    def fetch(self, indices: Any) -> Any:
        self.cursor[0] = -1
        if not self.batched:
            return self.collate(self.dataset[indices])
        if read_all := getattr(self.dataset, "__getitems__", None):
            return self.collate(read_all(indices))
        if self.collate is default_collate:
            return collate_as_read(self._read(indices), len(indices), self.allocate)
        if self._is_watched():
            return self.collate(list(self._read(indices)))
        dataset = self.dataset
        return self.collate([dataset[index] for index in indices])

    def _read(self, indices: Any) -> Iterator[Any]:
        dataset, cursor, pool = self.dataset, self.cursor, self.runs_in
        try:
            for cursor[0], index in enumerate(indices):
                if pool is not None and pool.halted:  # A thread cannot be killed, so it checks.
                    raise StoppedError
                yield dataset[index]
        except StopIteration as stop:
            raise stop_iteration_error() from stop
        cursor[0] = -1

    def describe(self, cursor: int, indices: Any) -> str:
        if not self.batched:
            return f"reading sample {indices!r}"
        indices = list(indices)
        if 0 <= cursor < len(indices):
            return f"reading sample {indices[cursor]!r}"
        return f"on the batch that starts with sample {indices[0]!r}"


class StreamSource(Source):
    def __init__(
        self, dataset: Any, collate: Collate, batch_size: int | None, drop_last: bool
    ) -> None:
        super().__init__(dataset, collate, batched=batch_size is not None)
        self.batch_size = batch_size or 1
        self.drop_last = drop_last
        self._stream: Iterator[Any] | None = None

    def begin(self, work: Any) -> None:
        self._open(self.dataset)
        self._replay(work)

    def _replay(self, replay: Replay) -> None:
        self.checkpoint, saved = (0, 0), replay.checkpoint
        for number in range(1, replay.batches + 1):
            with contextlib.suppress(Exception):  # The error was reported before the resume.
                samples = self._read_and_count()
                if self.collate is not default_collate:  # It may draw random numbers too.
                    self.collate(samples if self.batched else samples[0])
            if saved is not None and number == saved[0] and self.checkpoint != saved:
                raise ValueError(
                    "cannot resume: the stream gives other samples than when the state was saved. "
                    "Seed its order and its random values from the epoch's number, or do not load "
                    "the state, which starts the epoch again."
                )

    def end(self) -> None:
        self._stream = None

    def _open(self, samples: Any) -> None:
        self.end()  # This closes the old stream's files before new ones are opened.
        self.cursor[0] = 0
        self._stream = iter(samples)

    def fetch(self, indices: Any) -> Any:
        samples = self._read_and_count()
        if not samples or (self.drop_last and len(samples) < self.batch_size):
            raise EndOfStream
        if not self.batched:
            return self.collate(samples[0])
        if self.collate is default_collate:
            return collate_as_read(samples, len(samples), self.allocate)
        return self.collate(samples)

    def _read_and_count(self) -> list[Any]:
        if self.checkpoint is None:  # A subclass has opened a stream that is never resumed.
            return self._read()
        count, total = self.checkpoint
        self.checkpoint = count + 1, total
        samples = self._read()
        self.checkpoint = count + 1, checksum.extend(total, samples)
        return samples

    def _read(self) -> list[Any]:
        if self._stream is not None and not self._is_watched():
            # A loop over the stream itself would call its `__iter__` again, which may restart it.
            samples = list(map(next, itertools.repeat(self._stream, self.batch_size)))
            self.cursor[0] += len(samples)
            if len(samples) < self.batch_size:
                self._stream = None
            return samples
        samples = []
        while self._stream is not None and len(samples) < self.batch_size:
            if self.runs_in is not None and self.runs_in.halted:
                raise StoppedError
            try:
                samples.append(next(self._stream))
                self.cursor[0] += 1
            except StopIteration:
                self._stream = None  # Some iterators start over if they are asked again.
        return samples

    def describe(self, cursor: int, indices: Any) -> str:
        return f"reading sample {cursor} of its stream"
