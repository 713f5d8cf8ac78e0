"""Spaces out a piece of work, so that it costs a fixed share of a core whatever its price."""

import contextlib
import math
import resource
import time
from collections.abc import Iterator

_SHARE_OF_A_CORE = 0.004


class Pacer:
    def __init__(self, least_pause: float = 0.0, share: float = _SHARE_OF_A_CORE) -> None:
        self._least_pause, self._share = least_pause, share
        self._due = time.monotonic()

    @property
    def is_due(self) -> bool:
        return self.overdue_by >= 0

    @property
    def overdue_by(self) -> float:
        return time.monotonic() - self._due

    @contextlib.contextmanager
    def spending(self, longest_pause: float = math.inf) -> Iterator[None]:
        began, began_cpu = time.monotonic(), _cpu_seconds()
        try:
            yield
        finally:
            # The clock bounds the cost, as a process of the job may be reaped meanwhile.
            pause = min(_cpu_seconds() - began_cpu, time.monotonic() - began) / self._share
            self._due = time.monotonic() + max(self._least_pause, min(pause, longest_pause))


def _cpu_seconds() -> float:
    """This thread's, and those of every child that has been reaped, such as py-spy."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.thread_time() + children.ru_utime + children.ru_stime
