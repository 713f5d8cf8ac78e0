"""Job control: which process group has the terminal, and stopping when the job does."""

import contextlib
import os
import signal

NEEDS_THE_TERMINAL = (signal.SIGTTIN, signal.SIGTTOU)
STOPS = (signal.SIGTSTP, *NEEDS_THE_TERMINAL)


class Terminal:
    """Our controlling terminal, if we have one. SIGTTOU must be blocked, or this would stop us."""

    def __init__(self) -> None:
        self._descriptor = -1
        with contextlib.suppress(OSError):
            self._descriptor = os.open(os.ctermid(), os.O_RDWR | os.O_NONBLOCK)
        self._borrower: int | None = None
        self._is_wanted_here = False

    def lend_to(self, group: int, *, on_demand: bool = False) -> bool:
        """Returns whether `group` has the terminal. Once taken back, it is lent only on demand."""
        with contextlib.suppress(OSError):
            may_lend = on_demand or not self._is_wanted_here
            if may_lend and os.tcgetpgrp(self._descriptor) == os.getpgrp():
                os.tcsetpgrp(self._descriptor, group)
                self._borrower, self._is_wanted_here = group, False
            return os.tcgetpgrp(self._descriptor) == group
        return False

    def take_back(self) -> bool:
        """Returns whether our group has the terminal."""
        with contextlib.suppress(OSError):
            if os.tcgetpgrp(self._descriptor) == self._borrower:
                os.tcsetpgrp(self._descriptor, os.getpgrp())
                self._is_wanted_here = True
            return os.tcgetpgrp(self._descriptor) == os.getpgrp()
        return False


def stop_as(number: int) -> bool:
    """Stop until we are continued. Returns False if Linux refuses, as no shell could do that."""
    if signal.SIGCONT not in signal.sigpending():
        signal.raise_signal(number)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
        signal.pthread_sigmask(signal.SIG_BLOCK, {number})
    return signal.SIGCONT in signal.sigpending()
