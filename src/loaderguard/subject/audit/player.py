"""Plays an audit's steps on the user's own loader."""

from __future__ import annotations

import itertools
import os
import sys
import time
from typing import Any

from ... import linux
from ...adapter import Adapter
from ...core.errors import TargetError
from ...protocol import events
from ...steps.base import has_method
from .. import loading
from ..raised import describe
from ..step_runner import StepRunner
from . import fingerprints
from .events import Delivered, Described
from .generators import generators_in, seed_all
from .handles import Handles, wait_for_a_held_lock
from .loaders import LoaderBuilder, has_a_length, parameters_of, set_epoch
from .settings import BUILD_SEED, Settings
from .tap import length_of, place_of

_WAYS_TO_CLOSE = ("close", "shutdown", "stop")


class _Held:
    """The `Close` step calls `close`, and a user's loader may have another name for it, or none."""

    def __init__(self, loader: Any) -> None:
        self.loader = loader

    def close(self) -> None:
        for name in _WAYS_TO_CLOSE:
            if has_method(self.loader, name):
                getattr(self.loader, name)()
                return


class AuditPlayer(StepRunner):
    def __init__(self, job: dict[str, Any]) -> None:
        super().__init__(job)
        self._settings = Settings(**job["audit"])
        self._builder = LoaderBuilder(self._settings, self._folder)
        self._epochs = itertools.count()

    def _prepare(self) -> None:
        sys.dont_write_bytecode = True  # The user's folder stays as it is.
        os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
        sys.argv[:] = self._target.location[:1]
        self._adapter = Adapter()
        self._earlier_descriptors = set(linux.descriptors(os.getpid()))
        self._builder.patch_frameworks()
        seed_all(generators_in({}), BUILD_SEED)
        self._function = loading.load_function(self._target)
        self._defaults = parameters_of(self._function)

    def build(self) -> None:
        builder = self._builder
        builder.patch_frameworks()
        try:
            loader = builder.build(self._function)
        except TargetError as error:
            self._folder.emit(events.LoadFailed(describe(error), str(error)))
            os._exit(2)
        self.loader = _Held(loader)
        self._handles = Handles(self._earlier_descriptors, self._roots)
        for each in builder.taps:
            each.provokes_seeks = self._handles.has_a_file and self._settings.workers != 0
        self._length = length_of(loader) if has_a_length(loader) else None
        self._describe()
        seed_all(generators_in({}), self._settings.seed)

    def _describe(self) -> None:
        self._folder.emit(
            Described(
                loading.framework_versions(),
                self._defaults,
                self._builder.workers,
                self._builder.loader_class,
                self._builder.framework,
                self._builder.is_persistent,
                self._builder.has_worker_init,
                self._length,
                place_of(self._function),
            )
        )

    @property
    def _roots(self) -> dict[str, Any]:
        datasets = {name: each for tap in self._builder.taps for name, each in tap.roots.items()}
        return datasets or {type(self.loader.loader).__name__: self.loader.loader}

    def start_epoch(self, iterator: int) -> None:
        set_epoch(self.loader.loader, next(self._epochs))
        if self._settings.workers != 0:
            wait_for_a_held_lock(self._roots)
        self.iterators[iterator] = iter(self.loader.loader)

    def take(self, iterator: Any, batches: int | None, keep: bool = False) -> None:
        deadline = None
        try:
            for _ in range(batches or self._settings.batches):
                self._folder.emit(Delivered(fingerprints.of_batch(next(iterator))))
                self._report_handles()
                deadline = deadline or time.monotonic() + self._settings.seconds
                if time.monotonic() > deadline:
                    return
        except StopIteration:
            self._folder.emit(events.EndOfEpoch())
        finally:
            self._report_handles()
            self._describe()

    def _report_handles(self) -> None:
        for each in self._handles.newly_used():
            self._folder.emit(each)
