"""Passes keys to a program, such as a pager, that reads them from its standard error's terminal.

That terminal is the relay's, on which nobody types.
"""

import contextlib
import os
import select
import termios
import time
import tty
from collections.abc import Callable

_TICK_SECONDS = 0.05
_REDRAW_SECONDS = 0.3
"""A program that has not asked for another key by then is done."""


def pass_keys(send: Callable[[bytes], object], is_awaited: Callable[[], bool]) -> None:
    """Returns once no key is awaited. Nothing is read unless our group has the terminal."""
    with contextlib.suppress(OSError, termios.error), open(os.ctermid(), "rb", 0) as keys:
        modes, awaited_at = termios.tcgetattr(keys), time.monotonic()

        def is_ours() -> bool:
            return os.tcgetpgrp(keys.fileno()) == os.getpgrp()

        try:
            while is_ours() and time.monotonic() - awaited_at < _REDRAW_SECONDS:
                if is_awaited():
                    tty.setcbreak(keys.fileno(), termios.TCSANOW)
                    if select.select([keys], [], [], _REDRAW_SECONDS)[0]:
                        send(os.read(keys.fileno(), 1024))
                    awaited_at = time.monotonic()
                time.sleep(_TICK_SECONDS)
        finally:
            if is_ours():
                termios.tcsetattr(keys, termios.TCSANOW, modes)
