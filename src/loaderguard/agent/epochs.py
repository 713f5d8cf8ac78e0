"""The consumer's side of one loader: its epochs, and which of their files are kept."""

from __future__ import annotations

import contextlib
import itertools
import os
import resource
import time
import weakref
from dataclasses import replace
from typing import Any

from .. import linux
from ..protocol import records
from ..protocol.records import EpochStart, Mark, Progress, Totals
from . import digests, frameworks
from .memory import is_array, shape_of
from .reader import Reader, Ticket
from .safety import append, create, overwrite

_SAVES_KEPT = 6
_SHORTER = 0.9
_HELD_BATCHES = 8
_ALWAYS_WRITTEN = 64
_WRITE_SECONDS = 0.002
"""After its first batches, a loop that is faster than this does not write for each."""
_FIRST_MARK_SECONDS = 0.05
_MARK_AFTER_GROWTH = 1.1


class Epoch:
    def __init__(self, series: Series, start: EpochStart, *, has_readers: bool) -> None:
        self.series, self.start, self.progress = series, start, Progress()
        self.path = f"{series.prefix}.{start.number}{records.EPOCH_SUFFIX}"
        self.is_in_next = False
        self.first_batches: list[Any] = []
        """Weak references, which show whether the job keeps what it is given."""
        self._began = time.perf_counter()
        self._next_write, self._next_mark = 0.0, _FIRST_MARK_SECONDS
        self._readers = itertools.count()
        create(self.path, self._progress_line() + start.line())
        # Where no reader is followed, the batches themselves are the record.
        self._own_reader = None if has_readers else Reader(self.path, start, 0, 0, None)

    def ticket(self) -> tuple[str, int]:
        path = self.series.link if self.start.setup.is_persistent else self.path
        return tuple(Ticket(path, next(self._readers)))  # type: ignore[return-value]

    def note_wait(self, since: float) -> None:
        now = time.perf_counter()
        self.progress.waited += now - since
        self.progress.seconds = now - self._began

    def deliver(self, batch: Any) -> None:
        progress = self.progress
        progress.batches += 1
        progress.without_gradients += frameworks.gradients_are_off()
        if progress.batches <= _HELD_BATCHES:
            self._note_weakly(batch)
        if self._own_reader is not None:
            self._own_reader.before(None, is_batched=True)
            self._own_reader.after(batch, is_batched=True)
        if progress.seconds >= self._next_mark:
            self._next_mark = progress.seconds * _MARK_AFTER_GROWTH + _FIRST_MARK_SECONDS
            self._mark()
        if progress.batches <= _ALWAYS_WRITTEN or progress.seconds >= self._next_write:
            self._next_write = progress.seconds + _WRITE_SECONDS
            self.write()

    def _note_weakly(self, batch: Any) -> None:
        """A sample that a collate function has only passed on is held by its dataset anyway."""
        setup = self.start.setup
        arrays = [leaf for _, leaf in digests.leaves_of(batch) if is_array(leaf)]
        made = (x for x in arrays if setup.workers or shape_of(x)[:1] == (setup.batch_size,))
        with contextlib.suppress(TypeError):
            self.first_batches.append(
                weakref.ref(max(made, key=lambda x: len(shape_of(x)), default=None))
            )

    def note_update(self, model: int) -> None:
        progress = self.progress
        progress.model, self.series.latest_trained = model, self
        if progress.updates:
            progress.gap = max(progress.gap, progress.batches - progress.last_update)
        progress.first_update = progress.first_update or progress.batches
        progress.last_update = progress.batches
        progress.updates += 1
        if progress.is_closed or progress.updates == 1:  # Otherwise the next batch writes it.
            self.write()

    def note_save(self) -> None:
        progress = self.progress
        if progress.saves[-1:] != [progress.last_update]:
            progress.saves = [*progress.saves, progress.last_update][-_SAVES_KEPT:]
            self.write()

    def close(self, *, is_finished: bool = False) -> None:
        progress = self.progress
        if not progress.is_closed:
            progress.is_closed, progress.is_finished = True, is_finished
            self._mark()
            self.write()

    def write(self) -> None:
        overwrite(self.path, self._progress_line())

    def _progress_line(self) -> bytes:
        return self.progress.line()[:-1].ljust(records.PROGRESS_BYTES - 1) + b"\n"

    def _mark(self) -> None:
        progress, limit = self.progress, resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        so_far = progress.batches, progress.seconds, progress.waited
        append(self.path, Mark(*so_far, linux.own_descriptor_count(), limit).line())


class Series:
    """The epochs of one loader, and of those that the job builds again in its place."""

    def __init__(self, folder: str, name: str) -> None:
        self.name, self.prefix = name, os.path.join(folder, name)
        self.link = f"{self.prefix}.current"
        self.loader: Any = lambda: None
        """A weak reference to the latest loader."""
        self.dataset_id = 0
        self.latest: Epoch | None = None
        self.latest_trained: Epoch | None = None
        self._totals = Totals()
        self._recent: list[Epoch] = []
        self._first_length: int | None = None
        self._has_kept_a_short_one = False

    def begin(self, start: EpochStart, *, has_readers: bool) -> Epoch:
        if self.latest is not None:
            self._add_up(self.latest.progress)
        start.number, start.before = self._totals.epochs, replace(self._totals)
        self.latest = epoch = Epoch(self, start, has_readers=has_readers)
        if start.setup.is_persistent:
            os.symlink(os.path.basename(epoch.path), f"{self.link}.draft")
            os.replace(f"{self.link}.draft", self.link)
        if start.number >= records.FIRST_EPOCHS:
            self._recent.append(epoch)
        if len(self._recent) > records.LAST_EPOCHS:
            self._drop(self._recent.pop(0))
        return epoch

    def _add_up(self, progress: Progress) -> None:
        totals = self._totals
        totals.epochs += 1
        totals.batches += progress.batches
        totals.seconds += progress.seconds
        totals.waited += progress.waited
        if progress.batches <= 1 and not progress.is_finished:
            totals.trained_on_one += bool(progress.updates)
            totals.peeks += not progress.updates
        if progress.is_finished and self._first_length is None:
            self._first_length = progress.batches

    def _drop(self, epoch: Epoch) -> None:
        usual, progress = self._first_length or 0, epoch.progress
        is_short = progress.is_finished and progress.batches < _SHORTER * usual
        if is_short and not self._has_kept_a_short_one:
            self._has_kept_a_short_one = True
        else:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(epoch.path)
