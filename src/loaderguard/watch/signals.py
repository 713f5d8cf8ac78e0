"""Passes signals on to a job, so that it gets each exactly once.

The job stays in our process group, which keeps the terminal and job control as they would be.
So a signal to the group, such as Ctrl-C, has reached the job already, and a second Ctrl-C makes
many programs skip their checkpoint. Linux does not say whether a signal went to a group. An idle
helper process in the same group can, as it gets only those that did.
"""

import os
import signal
from typing import NoReturn

PASSED_ON = {
    *(signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT),
    *(signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM, signal.SIGWINCH),
}
_DELIVERY_SECONDS = 0.05


class Signals:
    """It must be made before any thread is, as they have to inherit the blocked signals."""

    def __init__(self) -> None:
        self._old_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*PASSED_ON, signal.SIGCHLD})
        # If SIGCHLD were ignored, no exit status would be kept.
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        questions, self._ask = os.pipe()
        self._answers, answer = os.pipe()
        self.helper_pid = os.fork()
        if not self.helper_pid:
            os.close(self._ask)
            _answer_queries(questions, answer)
        os.close(questions)
        os.close(answer)

    def unblock(self) -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, self._old_mask)

    def wait(self, seconds: float) -> int | None:
        """A signal that has come for us. The end of a child cuts the wait short too."""
        received = signal.sigtimedwait({*PASSED_ON, signal.SIGCHLD}, seconds)
        return received.si_signo if received and received.si_signo in PASSED_ON else None

    def went_to_the_group(self, number: int) -> bool:
        try:
            os.write(self._ask, bytes([number]))
            return os.read(self._answers, 1) == b"\1"
        except BrokenPipeError:
            return False

    def stop_helper(self) -> None:
        os.close(self._ask)
        os.close(self._answers)


def _answer_queries(questions: int, answer: int) -> NoReturn:
    try:
        while asked := os.read(questions, 1):
            os.write(answer, bytes([signal.sigtimedwait(asked, _DELIVERY_SECONDS) is not None]))
    finally:
        os._exit(0)
