"""Probe datasets: they report each read, from any process, and stop at closed gates."""

from __future__ import annotations

import contextlib
import glob
import operator
import os
import random
import threading
import time
from typing import Any, Callable, ClassVar, Iterator

from ..adapter import Adapter
from ..scenario import Dataset
from . import samples
from .late_sending import LateText
from .link import Link, sample_gate

FAILURE_MESSAGE = "the probe dataset fails on sample"
LONG, STRIDE = 20_000, 100
"""A long dataset reports only one read in each stride."""


class ProbeError(Exception):
    pass


class ProbeArgumentsError(Exception):
    """It cannot be rebuilt from its message, which is how pickle would do it."""

    def __init__(self, what: str, sample: int) -> None:
        super().__init__(f"{what} {sample}")


def _failure(kind: str, sample: int) -> Exception:
    if kind == "two-arguments":
        return ProbeArgumentsError(FAILURE_MESSAGE, sample)
    error = (StopIteration if kind == "StopIteration" else ProbeError)(
        f"{FAILURE_MESSAGE} {sample}"
    )
    if kind == "unpicklable":
        vars(error)["lock"] = threading.Lock()
    return error


class Probe:
    kind: ClassVar[str]

    def __init__(self, spec: Dataset, link: Link, adapter: Adapter) -> None:
        self._spec = spec
        self._link = link
        self._adapter = adapter
        self._has_numpy = samples.optional_numpy() is not None
        self._consumer = os.getpid()
        self._number_of_epoch = 0
        if spec.draws and self._has_numpy:
            # As a training script does. Left alone, numpy would make its state after the fork.
            samples.optional_numpy().random.seed(1234)

    @property
    def set_epoch(self) -> Callable[[int], None]:
        if not self._spec.epoch_aware:
            raise AttributeError("set_epoch")
        return self._set_epoch

    def _set_epoch(self, epoch: int) -> None:
        self._number_of_epoch = epoch
        self._link.emit("epoch-set")

    def _report(self, sample: int) -> None:
        spec = self._spec
        extras: dict[str, Any] = {"epoch": self._number_of_epoch} if spec.epoch_aware else {}
        if spec.draws:
            extras["draws"] = {
                "random": random.random(),
                "numpy": samples.optional_numpy().random.random() if self._has_numpy else None,
                "the framework": self._adapter.draw(),
            }
        is_special = sample in (*spec.failing, *spec.unpicklable, *spec.slow)
        if spec.length > LONG and not extras and not is_special:
            if sample % STRIDE:
                return
            extras["stands_for"] = STRIDE
        self._link.emit("read", sample=sample, thread=threading.get_ident(), **extras)

    def _exit_if_first(self) -> None:
        """Only one does, so that a loader that replaces its worker can go on."""
        with contextlib.suppress(FileExistsError):
            os.mkdir(os.path.join(self._link.folder, "exited"))
            self._link.emit("killed", victim=os.getpid())
            os._exit(0)

    def _read(self, sample: int) -> Any:
        spec, link = self._spec, self._link
        self._report(sample)
        link.wait_at(sample_gate(sample, "start"), report=True)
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
        link.wait_at(sample_gate(sample, "end"), report=True)
        text = samples.text_leaf(spec, sample)
        if sample in spec.sent_late and os.getpid() != self._consumer:
            text = LateText(text)
        return samples.assemble(spec, values, text)

    def _transform(self, values: Any, sample: int) -> Any:
        try:
            return self._adapter.transform(values)
        except Exception as error:
            self._link.emit("transform-failed", sample=sample, message=str(error)[:500])
            raise


class MapProbe(Probe):
    kind = "map"

    def __len__(self) -> int:
        return self._spec.length

    def __getitem__(self, index: int) -> Any:
        return self._read(range(len(self))[operator.index(index)])


class IterableProbe(Probe):
    kind = "iterable"

    def __iter__(self) -> Iterator[Any]:
        return _Rewinding(self._one_pass) if self._spec.rewinds else self._one_pass()

    def _one_pass(self) -> Iterator[Any]:
        for sample in self._spec.share_of(*self._adapter.worker_info()):
            yield self._read(sample)


class _Rewinding:
    def __init__(self, one_pass: Callable[[], Iterator[Any]]) -> None:
        self._one_pass = one_pass
        self._samples = one_pass()

    def __iter__(self) -> _Rewinding:
        return self

    def __next__(self) -> Any:
        try:
            return next(self._samples)
        except StopIteration:
            self._samples = self._one_pass()
            raise


class ChunkProbe(Probe):
    kind = "chunks"

    def chunk_count(self) -> int:
        return len(self._spec.pieces())

    def read_chunk(self, index: int) -> list[Any]:
        return [self._read(sample) for sample in self._spec.pieces()[index]]


class ShardProbe(Probe):
    kind = "shards"

    def __init__(self, spec: Dataset, link: Link, adapter: Adapter) -> None:
        super().__init__(spec, link, adapter)
        self.pattern = os.path.join(glob.escape(link.folder), "shard-*.txt")
        for number, piece in enumerate(spec.pieces() or [range(0)]):
            with open(os.path.join(link.folder, f"shard-{number:06}.txt"), "w") as file:
                file.writelines(f"{sample}\n" for sample in piece)

    def read_shard(self, path: str) -> Iterator[Any]:
        with open(path) as file:
            lines = file.readlines()
        for line in lines:
            yield self._read(int(line))


PROBES = {probe.kind: probe for probe in (MapProbe, IterableProbe, ChunkProbe, ShardProbe)}
