"""What every kind of probe dataset has."""

from __future__ import annotations

import contextlib
import functools
import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, ContextManager

from ..core.options import Options
from .spec import Dataset


class Reader(ABC):
    """Makes single samples, with their faults. The subject provides it."""

    folder: str
    """A dataset may write files here. They are removed after the run."""

    @abstractmethod
    def read(self, sample: int, epoch: int) -> Any: ...

    @abstractmethod
    def worker_info(self) -> tuple[int, int]: ...

    @abstractmethod
    def rank_info(self) -> tuple[int, int]:
        """The calling process's rank, and how many there are."""

    @abstractmethod
    def report_set_epoch(self) -> None: ...

    @abstractmethod
    def call_hook(self, name: str) -> None: ...

    @abstractmethod
    def reported_block(self) -> ContextManager[None]:
        """Reports its start, and in a `finally` block its end."""


def method(signature: str, *body: str) -> list[str]:
    return [f"def {signature}:", *(f"    {line}" for line in body)]


def noted_block(*body: str) -> list[str]:
    """A script's `try` block, which notes + as it starts and - in its `finally`."""
    note = 'with self.note.open("a") as file: file.write("{}")'
    indented = [f"    {line}" for line in body]
    return [note.format("+"), "try:", *indented, "finally:", f"    {note.format('-')}"]


class Probe:
    """The object that a loader is given. Its class also tells the harness what to expect of it."""

    kind: ClassVar[str]
    description: ClassVar[str]
    """Words that complete "the target has no ..."."""
    needs_workers: ClassVar[bool] = False
    is_indexed: ClassVar[bool] = False
    """Whether the loader picks the samples."""
    has_an_order: ClassVar[bool] = False
    """Whether one reader gives the samples in their order, so that a position can be saved."""
    can_replace_map: ClassVar[bool] = False
    """Whether the map-style scenarios are run on it, where a target has no other way."""
    shuffle_moves_shares: ClassVar[bool] = False
    """Whether a shuffle may change how many samples each worker gets."""
    has_one_cursor: ClassVar[bool] = False
    """Whether all iterators of a loader share one position by design."""

    @staticmethod
    def worker_shares(spec: Dataset, options: Options) -> list[Sequence[int]]:
        """The runs of samples that are batched apart from each other."""
        return [range(spec.length)]

    @staticmethod
    def most_short_batches(options: Options) -> int:
        return 1

    @staticmethod
    def lost_with(spec: Dataset, options: Options, sample: int) -> Sequence[int]:
        """The samples that can no longer be read once this one has raised."""
        return [sample]

    @staticmethod
    def least_buffer_size(options: Options) -> int:
        return options.num_workers

    @staticmethod
    def unavoidable_read_ahead(spec: Dataset, options: Options) -> int:
        """Samples that a loader has to read early, because they come in larger units."""
        return 0

    @staticmethod
    def script(spec: Dataset, options: Options, worker: str | None, read: list[str]) -> list[str]:
        """The methods of this dataset in a stand-alone script.

        `read` is the body of a method that returns sample `i`. `worker` is an expression for the
        calling worker's number, if the target has workers with copies of the dataset.
        """
        raise NotImplementedError

    def __init__(self, spec: Dataset, reader: Reader) -> None:
        self._spec = spec
        self._reader = reader
        self._number_of_epoch = 0
        self._order: Sequence[int] = range(spec.length)

    def _read(self, position: int) -> Any:
        with self._block("read"):
            return self._reader.read(self._order[position], self._number_of_epoch)

    def _block(self, around: str) -> ContextManager[None]:
        is_wanted = self._spec.has_finally == around
        return self._reader.reported_block() if is_wanted else contextlib.nullcontext()

    @property
    def epoch(self) -> int:
        if not self._spec.keeps_its_epoch:
            raise AttributeError("epoch")
        return self._number_of_epoch

    @property
    def set_epoch(self) -> Callable[[int], None]:
        """The method exists only where the scenario asks for it."""
        if not self._spec.has_set_epoch:
            raise AttributeError("set_epoch")
        return self._set_epoch

    def _set_epoch(self, epoch: int) -> None:
        self._number_of_epoch = epoch
        if epoch and self._spec.shuffles == "in-set_epoch":
            self._order = random.sample(self._order, len(self._order))
        self._reader.report_set_epoch()

    @property
    def on_epoch_begin(self) -> Callable[[], None]:
        return self._hook("on_epoch_begin", self._spec.hooks)

    @property
    def on_epoch_end(self) -> Callable[[], None]:
        return self._hook("on_epoch_end", self._spec.hooks)

    @property
    def reopen(self) -> Callable[[], None]:
        return self._hook("reopen", self._spec.open_file)

    def callback(self, argument: Any) -> Any:
        """A `collate_fn` or a `worker_init_fn` that only reports its call."""
        self._reader.call_hook("callback")
        return argument

    def _hook(self, name: str, exists: bool) -> Callable[[], None]:
        if not exists:
            raise AttributeError(name)
        return functools.partial(self._reader.call_hook, name)
