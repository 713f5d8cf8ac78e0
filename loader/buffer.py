"""A bounded buffer that takes whole chunks and gives batches."""

import threading
from collections import deque
from collections.abc import Sequence
from typing import Any

from .errors import Failure, StoppedError


class BatchBuffer:
    """Writers wait while it holds `capacity` samples or more, so one chunk may overshoot."""

    def __init__(self, capacity: int, writers: int) -> None:
        self._capacity = capacity
        self._writers = writers
        self._samples: deque[Any] = deque()
        self._failures: deque[Failure] = deque()
        self._stopped = False
        self._changed = threading.Condition()

    def put(self, chunk: Sequence[Any] | Failure) -> bool:
        """Wait for room and add the chunk. Return False if the buffer has been stopped."""
        with self._changed:
            self._changed.wait_for(lambda: self._stopped or self._has_room())
            if self._stopped:
                return False
            if isinstance(chunk, Failure):
                self._failures.append(chunk)
            else:
                self._samples.extend(chunk)
            self._changed.notify_all()
            return True

    def writer_done(self) -> None:
        with self._changed:
            self._writers -= 1
            self._changed.notify_all()

    def take(self, count: int) -> list[Any] | Failure:
        """Wait for `count` samples. Fewer are returned only when every writer is done."""
        with self._changed:
            self._changed.wait_for(lambda: self._stopped or self._can_give(count))
            if self._stopped:
                raise StoppedError("the dataset was reset or closed before this epoch ended")
            self._changed.notify_all()
            if self._failures:
                return self._failures.popleft()
            return [self._samples.popleft() for _ in range(min(count, len(self._samples)))]

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify_all()

    def _has_room(self) -> bool:
        return len(self._samples) + len(self._failures) < self._capacity

    def _can_give(self, count: int) -> bool:
        return len(self._samples) >= count or bool(self._failures) or not self._writers
