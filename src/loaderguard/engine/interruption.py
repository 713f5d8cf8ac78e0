"""Ctrl-C, SIGTERM and SIGHUP end a run with KeyboardInterrupt, and leave it time to save."""

import contextlib
import signal
import time
from collections.abc import Iterator
from dataclasses import dataclass

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_SECONDS_TO_SAVE = 10.0
_SIGNALLED = 128


@dataclass
class _State:
    first_signal: int | None = None
    saving_until: float = 0.0


_state = _State()


def install() -> None:
    """A background job inherits SIGINT ignored, but only `nohup` means what it ignores."""
    _state.first_signal, _state.saving_until = None, 0.0
    for number in SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupt)


def _interrupt(number: int, frame: object) -> None:
    # People press Ctrl-C twice, and tox and CI systems follow one signal with another.
    if time.monotonic() >= _state.saving_until:
        _state.first_signal = _state.first_signal or number
        begin_saving()
        raise KeyboardInterrupt


def begin_saving() -> None:
    """Ignore the signals for a while, because the run is over and its files are being written."""
    _state.saving_until = time.monotonic() + _SECONDS_TO_SAVE


def exit_status() -> int:
    return _SIGNALLED + (_state.first_signal or signal.SIGINT)


@contextlib.contextmanager
def postponed() -> Iterator[None]:
    """Deliver the signals only after this block. A process that it starts never gets them."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
