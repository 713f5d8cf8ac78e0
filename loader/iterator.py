"""The iterator that the user holds. Nothing refers back to it, so dropping it stops workers."""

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
        self.on_end: Callable[[], object] | None = None
        self._invalid_reason: str | None = None
        self._one_consumer = threading.Lock()

    def __len__(self) -> int:
        """The number of batches in the whole epoch, as in PyTorch."""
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
            if self._invalid_reason:
                raise StoppedError(self._invalid_reason)
            raise StopIteration
        try:
            outcome = epoch.advance()
        except BaseException as error:
            if epoch.is_stopped and not epoch.is_waiting and isinstance(error, Exception):
                # Another thread closed the workers' sockets while this one was using them.
                self.invalidate(str(StoppedError()))
                raise StoppedError(self._invalid_reason or "") from None
            # An error during the wait came from a signal handler, and the epoch can continue.
            if not epoch.is_waiting:
                self._abort(error)
            raise
        if outcome is None:
            self._epoch = self._lease = None
            if self.on_end is not None:
                self.on_end()
            raise StopIteration
        if not isinstance(outcome, Failure):
            return outcome.data
        if outcome.fatal:
            self.invalidate(
                "this epoch was ended by an error in a worker's start-up or the sampler"
            )
        return outcome

    def drain(self) -> None:
        """Wait until the workers have answered every open request, and drop the answers."""
        with self._one_consumer:
            if isinstance(epoch := self._epoch, Epoch) and not epoch.is_stopped:
                try:
                    epoch.drain()
                except BaseException as error:
                    self._abort(error)
                    raise

    def _abort(self, error: BaseException) -> None:
        """Stop the workers, whose state is now unknown. The next epoch gets new ones."""
        lease = self._lease
        self.invalidate(f"this epoch was ended by {type(error).__name__}; iterate the loader again")
        if lease is not None:
            lease.close()

    def invalidate(self, reason: str) -> None:
        """End an unfinished epoch. It must not look finished, so `next` raises from now on."""
        if self._epoch is not None:
            self._invalid_reason = reason
            self._epoch = self._lease = None
