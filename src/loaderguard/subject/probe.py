"""Reads single samples for a probe dataset: it reports each read, and stops at closed gates."""

from __future__ import annotations

import contextlib
import os
import random
import sys
import threading
import time
from typing import Any

from ..adapter import Adapter
from ..datasets.base import Reader
from ..datasets.spec import FAILURE_MESSAGE, LONG, STRIDE, Dataset
from . import events, samples
from .folder import PlayFolder, sample_gate
from .late_sending import LateText


class ProbeError(Exception):
    """Baselines name it with its module, so neither may be renamed."""


class ProbeArgumentsError(Exception):
    """It cannot be rebuilt from its message, which is how pickle would do it."""

    def __init__(self, what: str, sample: int) -> None:
        super().__init__(f"{what} {sample}")


class UnpicklableText(str):
    """It is a str, so that every collate function lets it through."""

    _folder: PlayFolder
    _was_refused = False

    def __new__(cls, text: str, folder: PlayFolder) -> UnpicklableText:
        self = super().__new__(cls, text)
        self._folder = folder
        return self

    def __deepcopy__(self, memo: object) -> UnpicklableText:
        return self

    def __reduce_ex__(self, protocol: Any) -> Any:
        if not self._was_refused:  # An event counts as progress, and a loader may retry for ever.
            self._was_refused = True
            self._folder.emit(events.PickleRefused(samples.id_in(self) or 0))
        raise TypeError("this probe leaf cannot be pickled")


def _failure(kind: str, sample: int) -> Exception:
    if kind == "two-arguments":
        return ProbeArgumentsError(FAILURE_MESSAGE, sample)
    error = (StopIteration if kind == "StopIteration" else ProbeError)(
        f"{FAILURE_MESSAGE} {sample}"
    )
    if kind == "unpicklable":
        vars(error)["lock"] = threading.Lock()
    return error


def _reader() -> int:
    """The calling thread. A task of an asynchronous loader's counts as one of its own."""
    asyncio = sys.modules.get("asyncio")
    task = asyncio.current_task() if asyncio and asyncio._get_running_loop() else None
    is_its_own = task is not None and not hasattr(task, "is_the_consumer")
    is_main = threading.current_thread() is threading.main_thread()
    return id(task) if is_its_own and is_main else threading.get_ident()


class SampleReader(Reader):
    def __init__(self, spec: Dataset, folder: PlayFolder, adapter: Adapter) -> None:
        self.folder = folder.path
        self._spec = spec
        self._folder = folder
        self._adapter = adapter
        self._has_numpy = samples.optional_numpy() is not None
        self._consumer = os.getpid()
        self._special = {each for some in spec.special_samples.values() for each in some}
        if spec.draws and self._has_numpy:
            # A training script does this too. Unseeded, numpy would make its state after the fork.
            samples.optional_numpy().random.seed(1234)

    def worker_info(self) -> tuple[int, int]:
        return self._adapter.worker_info()

    def rank_info(self) -> tuple[int, int]:
        return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])

    def report_set_epoch(self) -> None:
        self._folder.emit(events.EpochSet())

    def read(self, sample: int, epoch: int) -> Any:
        spec, folder = self._spec, self._folder
        self._report(sample, epoch)
        folder.wait_at(sample_gate(sample, "start"), report=True)
        if sample in spec.exiting and os.getpid() != self._consumer:
            self._exit_if_first()
        if sample in spec.slow:
            time.sleep(spec.slow_seconds)
        if sample in spec.failing:
            raise _failure(spec.error, sample)
        values = samples.array_leaf(
            spec, sample, samples.optional_numpy() if self._has_numpy else None
        )
        if spec.needs_mode:
            values = self._transform(values, sample)
        if spec.tensors:
            values = self._adapter.as_tensor(values)
        folder.wait_at(sample_gate(sample, "end"), report=True)
        text = samples.text_leaf(spec, sample)
        if sample in spec.unpicklable:
            text = UnpicklableText(text, folder)
        elif sample in spec.sent_late and os.getpid() != self._consumer:
            text = LateText(text)
        return samples.assemble(spec, values, text)

    def _report(self, sample: int, epoch: int) -> None:
        spec = self._spec
        is_special = sample in self._special
        each_counts = spec.length <= LONG or spec.draws or spec.epoch_aware or is_special
        if each_counts or not sample % STRIDE:
            draws = self._draws() if spec.draws else {}
            stands_for = 1 if each_counts else STRIDE
            workers = self.worker_info()[1] if spec.kind == "iterable" else 1
            self._folder.emit(events.Read(sample, _reader(), epoch, draws, stands_for, workers))

    def _draws(self) -> dict[str, float]:
        draws = {
            "random": random.random(),
            "numpy": samples.optional_numpy().random.random() if self._has_numpy else None,
            "the framework": self._adapter.draw(),
        }
        return {name: float(number) for name, number in draws.items() if number is not None}

    def _exit_if_first(self) -> None:
        """Only one worker exits, so that a loader that replaces its worker can go on."""
        with contextlib.suppress(FileExistsError):
            os.mkdir(os.path.join(self.folder, "exited"))
            self._folder.emit(events.WorkerDied(os.getpid()))
            os._exit(0)

    def _transform(self, values: Any, sample: int) -> Any:
        try:
            return self._adapter.transform(values)
        except Exception as error:
            self._folder.emit(events.TransformFailed(sample, str(error)[:500]))
            raise
