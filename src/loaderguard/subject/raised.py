"""Reports what the loader raises, also where its signal handler does so inside our own code."""

from __future__ import annotations

import signal
import traceback
from typing import Callable

from ..protocol import events
from ..protocol.folder import RunFolder

_MAX_TEXT = 4000


def describe(error: BaseException) -> events.Raised:
    frames = traceback.extract_tb(error.__traceback__)[-50:]
    return events.Raised(
        type(error).__name__,
        "".join(traceback.format_exception_only(type(error), error)).strip()[:_MAX_TEXT],
        "".join(traceback.format_exception(type(error), error, None))[-4 * _MAX_TEXT :],
        [(frame.filename, frame.lineno or 0, frame.name) for frame in reversed(frames)],
    )


def report(folder: RunFolder, error: BaseException) -> None:
    despite_handlers(folder, lambda: folder.emit(describe(error)))


def despite_handlers(folder: RunFolder, action: Callable[[], None]) -> None:
    """A handler of SIGCHLD may raise once for each dead worker, and the action is then repeated."""
    while True:
        try:
            return action()
        except Exception as error:
            handler = getattr(signal.getsignal(signal.SIGCHLD), "__code__", None)
            frames = traceback.walk_tb(error.__traceback__)
            if all(frame.f_code is not handler for frame, _ in frames):
                raise
            report(folder, error)
