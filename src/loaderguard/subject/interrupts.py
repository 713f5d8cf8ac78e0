"""Tells the supervisor when Ctrl-C has reached Python."""

from __future__ import annotations

import contextlib
import signal
from typing import Any, Iterator

from ..protocol.events import CtrlCHandled
from ..protocol.folder import RunFolder


@contextlib.contextmanager
def reporting_ctrl_c(folder: RunFolder) -> Iterator[None]:
    """From then on a loader may wait for its held read, as a generator's `finally` does."""
    handler: Any = signal.getsignal(signal.SIGINT)

    def reporting(*arguments: Any) -> None:
        folder.emit(CtrlCHandled())
        handler(*arguments)

    if callable(handler):
        signal.signal(signal.SIGINT, reporting)
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGINT) is reporting:
            signal.signal(signal.SIGINT, handler)
