"""A process that iterates loaders: which loader is which, and when the model is updated."""

from __future__ import annotations

import itertools
import os
import sys
import threading
import time
import weakref
from typing import Any, Callable, Generic, NamedTuple, TypeVar
from zlib import crc32

from ..core.stacks import Frame
from ..protocol import records
from ..protocol.records import EpochStart, Process, Setup
from . import frameworks, inheritance
from .describe import base_of, dataset_of, setup_of
from .epochs import Epoch, Series
from .places import callers
from .reach import contents_of, reach, settings_of
from .safety import FOLDER, create, safely

T = TypeVar("T")
_MOST_LOADERS = 64


class ByIdentity(Generic[T]):
    """A weak table that neither hashes its keys nor sets an attribute on them."""

    def __init__(self, when_gone: Callable[[T], object] | None = None) -> None:
        self._entries: dict[int, tuple[Any, T]] = {}
        self._when_gone = when_gone

    def get(self, key: Any) -> T | None:
        entry = self._entries.get(id(key))
        return None if entry is None else entry[1]

    def set(self, key: Any, value: T) -> None:
        # At the very end of the process, our own modules may have been cleared.
        number, is_too_late = id(key), sys.is_finalizing

        def forget(_: Any) -> None:
            entry = self._entries.pop(number, None)
            if entry is not None and self._when_gone is not None and not is_too_late():
                safely(self._when_gone, entry[1])

        if type(key).__weakrefoffset__:
            self._entries[number] = weakref.ref(key, forget), value

    def clear(self) -> None:
        self._entries.clear()


class Origin(NamedTuple):
    stack: int
    """A digest of the user's lines that led to the loader's constructor."""
    place: Frame | None


class Consumer:
    def __init__(self) -> None:
        self.process = Process(records.FORMAT, time.time(), "", {})
        self._models = self._updates = 0
        self._parameters: ByIdentity[bool] = ByIdentity()
        self._datasets: ByIdentity[int] = ByIdentity()
        self._numbers = itertools.count(1)
        self._origins: ByIdentity[Origin] = ByIdentity()
        self._built_on: ByIdentity[Frame] = ByIdentity()
        self.epoch_of: ByIdentity[Epoch] = ByIdentity(Epoch.close)
        """By iterator."""
        self._series_of: ByIdentity[Series] = ByIdentity()
        self.forget_the_parents()

    def forget_the_parents(self) -> None:
        """A forked child keeps the loaders that it has inherited, and none of their records."""
        self.epoch_of.clear()
        self._series_of.clear()
        self._folder, self._written = "", b""
        self._series: list[tuple[object, Series]] = []
        self._since_the_update: list[Epoch] = []
        self._maybe_replayed: list[Epoch] = []

    def note_built(self, loader: Any) -> None:
        """A trainer's copy of a loader goes by the line on which the user built the original."""
        frames, is_direct = callers()
        place = frames[0] if frames else None
        dataset = dataset_of(loader)
        if not is_direct:
            place = self._built_on.get(dataset) or place
        elif place is not None:
            self._built_on.set(dataset, place)
        lines = [(os.path.basename(f.file), f.line) for f in filter(None, [place, *frames])]
        self._origins.set(loader, Origin(crc32(ascii(lines).encode()), place))

    def note_optimizer(self, optimizer: Any) -> None:
        """An optimizer that is built again for the same parameters trains the same model."""
        parameter = frameworks.first_parameter_of(optimizer)
        if not self._parameters.get(parameter):
            self._parameters.set(parameter, True)
            self._models += 1

    def note_unseen(self, what: str) -> None:
        if what not in self.process.unseen:
            self.process.unseen.append(what)
            self.write()

    def begin(self, loader: Any, *, has_readers: bool) -> Epoch | None:
        setup = setup_of(loader)
        setup.is_stream |= not has_readers
        setup.has_readers = has_readers
        origin = self._origins.get(loader) or Origin(0, None)
        setup.built_at = origin.place
        self._describe_the_process()
        series = self._series_of.get(loader) or self._find_series(loader, origin, setup)
        if series is None:
            self.note_unseen(f"only the first {_MOST_LOADERS} loaders of a process were followed")
            return None
        base = base_of(dataset_of(loader))[0]
        start = EpochStart(series.name, 0, time.time(), setup, world_size=self.process.world_size)
        start.driven_at = next(iter(callers()[0]), None)
        start.model, start.updates = self._models, self._updates
        start.dataset_number = self._number_of(base)
        start.in_background = threading.current_thread() is not threading.main_thread()
        if base is not loader:
            roots = {setup.dataset: base, "collate_fn": vars(loader).get("collate_fn")}
            objects = reach(roots).objects
            start.contents = contents_of(objects)
            start.settings = settings_of(objects)
            if setup.workers:
                earlier = inheritance.BY_LOADER.get(series.name)
                inheritance.BY_LOADER[series.name] = inheritance.Inheritance(objects, earlier)
        # An epoch that has given one batch, and then another is begun, was a peek.
        self._since_the_update = [
            e for e in self._since_the_update if e.progress.batches > 1 and e.series is not series
        ]
        self._maybe_replayed = [e for e in self._maybe_replayed if e.series is not series]
        return series.begin(start, has_readers=has_readers)

    def note_batch(self, epoch: Epoch, batch: Any) -> None:
        epoch.deliver(batch)
        if self._since_the_update != [epoch]:
            others = (
                e for e in self._since_the_update if e is not epoch and not e.progress.is_closed
            )
            self._since_the_update = [*others, epoch]
        if self._maybe_replayed and epoch.progress.updates:
            self._maybe_replayed = [
                e for e in self._maybe_replayed if _were_read_together(e, epoch)
            ]

    def note_end(self, epoch: Epoch) -> None:
        progress = epoch.progress
        if not (progress.is_closed or progress.without_gradients) and len(epoch.first_batches) > 1:
            self._maybe_replayed = [*self._maybe_replayed[-_MOST_LOADERS:], epoch]
        epoch.close(is_finished=True)

    def note_update(self) -> None:
        self._updates += 1
        fed, self._since_the_update = self._since_the_update, []
        # What is read between a batch and its update, from start to end, is being evaluated.
        if any(epoch.progress.batches > 1 and not epoch.progress.is_closed for epoch in fed[:-1]):
            fed = [epoch for epoch in fed if epoch.progress.updates or not epoch.progress.is_closed]
        for epoch in fed:
            if epoch.progress.without_gradients < epoch.progress.batches:
                epoch.note_update(self._models)
        for epoch in [*self._maybe_replayed]:
            is_held = all(batch() is not None for batch in epoch.first_batches)
            if is_held and epoch.progress.model in (0, self._models):
                epoch.progress.replayed += 1
                epoch.write()
            else:
                self._maybe_replayed.remove(epoch)

    def note_save(self) -> None:
        for _, series in self._series:
            if series.latest_trained is not None:
                series.latest_trained.note_save()

    def write(self) -> None:
        line = self.process.line()
        if self._folder and line != self._written:
            create(os.path.join(self._folder, records.PROCESS_FILE), line)
            self._written = line

    def _number_of(self, dataset: Any) -> int:
        """An address may be used again. Only a built-in collection has to go by that."""
        if self._datasets.get(dataset) is None:
            self._datasets.set(dataset, next(self._numbers))
        return self._datasets.get(dataset) or id(dataset)

    def _describe_the_process(self) -> None:
        process = self.process
        if not self._folder:
            process.started = time.time()
            process.program = "".join(sys.argv[:1])
            self._folder = os.path.join(FOLDER, f"{os.getpid()}-{time.time_ns():x}")
            os.mkdir(self._folder)
        process.versions, process.seed = frameworks.versions(), frameworks.seed_digest()
        if process.world_size == 1 or frameworks.rank_and_world_size()[1] > 1:
            process.rank, process.world_size = frameworks.rank_and_world_size()
        self.write()

    def _find_series(self, loader: Any, origin: Origin, setup: Setup) -> Series | None:
        """A loader that is built again for each epoch goes on where the one before it stopped."""
        stem = f"{crc32(setup.dataset.encode(), origin.stack):08x}"
        collate = getattr(vars(loader).get("collate_fn"), "__name__", "")
        key = stem, setup.length, setup.split, setup.sampling.name, setup.workers, collate
        dataset_id = id(dataset_of(loader))
        for known, series in self._series:
            is_free = series.dataset_id == dataset_id and not setup.is_persistent
            if known == key and (series.loader() is None or is_free):
                break
        else:
            if len(self._series) >= _MOST_LOADERS:
                return None
            twins = sum(series.name.startswith(stem) for _, series in self._series)
            series = Series(self._folder, f"{stem}-{twins}")
            self._series.append((key, series))
        series.loader, series.dataset_id = weakref.ref(loader), dataset_id
        self._series_of.set(loader, series)
        return series


def _were_read_together(ended: Epoch, running: Epoch) -> bool:
    """An epoch that began after another's end is the next stage, and takes over from it."""
    end = ended.start.time + ended.progress.seconds
    return ended.progress.updates > 1 and running.start.time < end


CONSUMER = Consumer()
