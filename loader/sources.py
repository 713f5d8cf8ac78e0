"""Sources turn one order into one batch. They run wherever the reading happens."""

from collections.abc import Callable, Iterator
from typing import Any

from .errors import StoppedError
from .lifecycle import Running

Collate = Callable[[Any], Any]


class EndOfStream(Exception):  # noqa: N818 - not an error
    """Our own signal, so that a dataset's stray StopIteration is never taken for it."""


class Source:
    def __init__(self, dataset: Any, collate: Collate) -> None:
        self.dataset = dataset
        self.collate = collate
        self.runs_in: Running | None = None

    def begin(self, work: Any) -> None:
        """Prepare for a new pass."""

    def fetch(self, indices: Any) -> Any:
        raise NotImplementedError

    def _give_up_if_halted(self) -> None:
        # A thread cannot be killed, so it looks up between samples.
        if self.runs_in is not None and self.runs_in.halted:
            raise StoppedError


class MapSource(Source):
    def fetch(self, indices: Any) -> Any:
        samples = []
        for index in indices:
            self._give_up_if_halted()
            samples.append(self.dataset[index])
        return self.collate(samples)


class StreamSource(Source):
    def __init__(self, dataset: Any, collate: Collate, batch_size: int, drop_last: bool) -> None:
        super().__init__(dataset, collate)
        self.batch_size = batch_size
        self.drop_last = drop_last
        self._stream: Iterator[Any] | None = None

    def begin(self, work: Any) -> None:
        self._stream = None  # the old stream lets go of its files first
        self._stream = iter(self.open(work))

    def open(self, work: Any) -> Any:
        return self.dataset

    def fetch(self, indices: Any) -> Any:
        samples: list[Any] = []
        while self._stream is not None and len(samples) < self.batch_size:
            self._give_up_if_halted()
            try:
                samples.append(next(self._stream))
            except StopIteration:
                self._stream = None  # asked again, some iterators start over
        if not samples or (self.drop_last and len(samples) < self.batch_size):
            raise EndOfStream
        return self.collate(samples)


def only_sample(samples: list[Any]) -> Any:
    return samples[0]
