"""The iterator that the user holds: a thin handle, so that dropping it stops the workers."""

import threading
from collections.abc import Callable
from typing import Any, Self

from .epoch import Epoch, InlineEpoch
from .errors import Failure, StoppedError
from .lifecycle import Lease


class BatchIterator:
    def __init__(self, epoch: Epoch | InlineEpoch, lease: Lease[Any] | None) -> None:
        self._epoch: Epoch | InlineEpoch | None = epoch
        self._lease = lease
        self.count_batches: Callable[[], int] | None = None
        self._cut_short: str | None = None
        self._one_consumer = threading.Lock()

    def __len__(self) -> int:
        """Of the whole epoch, as in PyTorch."""
        if self.count_batches is None:
            raise TypeError("this iterator has no len()")
        return self.count_batches()

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        with self._one_consumer:
            outcome = self._advance()
        if isinstance(outcome, Failure):
            raise outcome.take()
        return outcome

    def _advance(self) -> Any:
        if (epoch := self._epoch) is None:
            if self._cut_short:
                raise StoppedError(self._cut_short)
            raise StopIteration
        try:
            outcome = epoch.advance()
        except BaseException as error:
            if not epoch.is_waiting:  # or a signal handler raised this, and the epoch can go on
                self._abort(error)
            raise
        if outcome is None:
            self._epoch = self._lease = None
            raise StopIteration
        if not isinstance(outcome, Failure):
            return outcome.parcel
        if outcome.fatal:
            self.cut_short("this epoch was ended by an error in a worker's start-up or the sampler")
        return outcome

    def _abort(self, error: BaseException) -> None:
        """The workers are dead, stuck or half-instructed: the next epoch gets new ones."""
        lease = self._lease
        self.cut_short(f"this epoch was ended by {type(error).__name__}; iterate the loader again")
        if lease is not None:
            lease.close()

    def cut_short(self, reason: str) -> None:
        """End an unfinished epoch. It must not look finished, so `next` raises from now on."""
        if self._epoch is not None:
            self._cut_short = reason
            self._epoch = self._lease = None
