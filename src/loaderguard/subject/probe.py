"""Reads single samples for a probe dataset: it reports each read, and stops at closed gates."""

from __future__ import annotations

import ast
import contextlib
import gc
import os
import random
import sys
import threading
import time
from typing import Any, Iterator

from ..adapter import Adapter
from ..core.native import native_call
from ..datasets.base import Reader
from ..datasets.spec import FAILURE_MESSAGE, LONG, STRIDE, Dataset
from ..protocol import events
from ..protocol.folder import RunFolder
from ..protocol.gates import sample_gate
from . import arrays, samples
from .faults import FailsToUnpickle, ProbeError, UnpicklableText, failure
from .late_sending import LateText
from .values import extra_of

_INTERPRETER = os.urandom(8)
"""A fork has the same, and a spawned worker another."""


def _reader() -> int:
    """The calling thread. A task of an asynchronous loader's counts as one of its own."""
    asyncio = sys.modules.get("asyncio")
    task = asyncio.current_task() if asyncio and asyncio._get_running_loop() else None
    is_its_own = task is not None and not hasattr(task, "is_the_consumer")
    is_main = threading.current_thread() is threading.main_thread()
    return id(task) if is_its_own and is_main else threading.get_ident()


class SampleReader(Reader):
    def __init__(
        self, spec: Dataset, folder: RunFolder, adapter: Adapter, *, is_second: bool = False
    ) -> None:
        own = folder.path if folder.case is None else os.path.join(folder.path, str(folder.case))
        self.folder = os.path.join(own, "second") if is_second else own
        os.makedirs(self.folder, exist_ok=True)
        self._first_id = spec.length * is_second
        self._cache: dict[int, Any] = {}
        self._pickles = 0
        self._file: Any = None
        self._opened_by = 0
        self._spec = spec
        self._folder = folder
        self._adapter = adapter
        self._has_numpy = samples.optional_numpy() is not None
        self._consumer, self._interpreter = os.getpid(), _INTERPRETER
        self._special = {sample for numbers in spec.special_samples.values() for sample in numbers}
        if spec.draws and self._has_numpy:
            # A training script does this too. Unseeded, numpy would make its state after the fork.
            samples.optional_numpy().random.seed(1234)
        if spec.open_file:
            self._open()

    def __getstate__(self) -> dict[str, Any]:
        self._pickles += 1
        state = {**vars(self), "_file": None, "_opened_by": 0}
        if self._spec.pickling == "into-an-error":
            self._folder.emit(events.StartBroken(0))
            state["broken"] = FailsToUnpickle()
        elif self._spec.pickling == "once" and self._pickles > 1:
            self._folder.emit(events.StartBroken(0))
            raise ProbeError(f"{FAILURE_MESSAGE}s, as it cannot be pickled twice")
        return state

    def call_hook(self, name: str) -> None:
        self._folder.emit(events.HookCalled(name))
        if name == "reopen":
            self._open()
        elif name == self._spec.failing_hook:
            raise ProbeError(f"{FAILURE_MESSAGE}s, in {name}()")

    @contextlib.contextmanager
    def reported_block(self) -> Iterator[None]:
        self._folder.emit(events.BlockEntered())
        try:
            yield
        finally:
            self._folder.emit(events.BlockLeft())

    def _open(self) -> None:
        if self._file is not None:
            self._file.close()
        self._file = open(self._folder.events, "rb", buffering=0)  # noqa: SIM115 - it stays open
        self._opened_by = os.getpid()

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
        if sample in self._special:
            self._take_time(sample)
        if sample in spec.failing:
            raise failure(spec.error, sample)
        if sample in spec.blank:
            return ast.literal_eval(spec.blank_as)
        made = self._make(sample)
        return self._cache.setdefault(sample, made) if spec.cached else made

    def _take_time(self, sample: int) -> None:
        spec = self._spec
        if sample in spec.slow:
            time.sleep(spec.slow_seconds)
        if sample in spec.collecting:
            gc.collect()
        until = time.monotonic() + spec.slow_seconds
        while sample in spec.native and time.monotonic() < until:
            native_call()

    def _make(self, sample: int) -> Any:
        spec, folder, number = self._spec, self._folder, self._first_id + sample
        values = samples.array_leaf(
            spec, number, samples.optional_numpy() if self._has_numpy else None
        )
        if spec.needs_mode:
            values = self._transform(values, sample)
        if spec.tensors:
            values = self._adapter.as_tensor(values)
        folder.wait_at(sample_gate(sample, "end"), report=True)
        text = arrays.with_attachments(samples.text_leaf(spec, number), spec, self._adapter)
        if sample in spec.unpicklable:
            text = UnpicklableText(text, folder)
        elif sample in spec.sent_late and os.getpid() != self._consumer:
            text = LateText(text)
        made = samples.assemble(spec, values, text)
        return made if spec.extra == "nothing" else {**made, "extra": extra_of(spec, sample)}

    def _report(self, sample: int, epoch: int) -> None:
        spec = self._spec
        is_special = sample in self._special
        each_counts = spec.length <= LONG or spec.draws or spec.epoch_aware or is_special
        if each_counts or not sample % STRIDE:
            draws = self._draws() if spec.draws else {}
            stands_for = 1 if each_counts else STRIDE
            workers = self.worker_info()[1] if spec.kind == "iterable" else 1
            in_a_fork = os.getpid() != self._consumer and self._interpreter == _INTERPRETER
            details = epoch, draws, stands_for, workers, self._opened_by, in_a_fork
            self._folder.emit(events.Read(sample, _reader(), *details))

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
