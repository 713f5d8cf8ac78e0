"""Passes a job's error output on to a pipe or a terminal, so that we see it too."""

import contextlib
import errno
import os
import pty
import select
import signal
import subprocess
import termios
import threading
import time
import tty

from .output import STDERR, STDOUT, Output

_SMALL_READ, _LARGEST_READ, _LARGEST_BACKLOG = 1 << 10, 1 << 16, 1 << 20
_PAUSE_SECONDS = 0.02
"""After a small read, more is left to gather. A wake for each line of a chatty job would cost."""
_SUCCESSOR_SECONDS = 0.5
_READER_HAS_LEFT = (errno.EPIPE, errno.EIO, errno.ECONNRESET)
_SUCCESSOR = "read -r line; exec cat <&2 2>/dev/null"
"""Waits for the end of its input, and then copies from its descriptor 2 to its output."""


class Relay(Output):
    """Standard output is left alone, unless it goes to the same place and so must stay in order."""

    def __init__(self) -> None:
        super().__init__()
        self._is_terminal = os.isatty(STDERR)
        self._source, self._sink = pty.openpty() if self._is_terminal else os.pipe()
        self.stderr = self._sink
        self.stdout = self._sink if os.path.sameopenfile(STDOUT, STDERR) else None
        if self._is_terminal:
            self.terminal = os.ttyname(self._sink)
            tty.setraw(self._sink)  # The real terminal does the translating.
            self.resize()
        self._stop, self._stopper = os.pipe()
        self._thread = threading.Thread(target=self._pass_on, daemon=True)
        # A helper may outlive us, and its next line of output would kill it if nobody read that.
        lifeline, self._lifeline = os.pipe()
        self._successor = subprocess.Popen(
            ["/bin/sh", "-c", _SUCCESSOR],
            stdin=lifeline,
            stdout=STDERR,
            stderr=self._source,
            env={"PATH": os.pathsep.join([os.defpath, *os.get_exec_path()])},
            start_new_session=True,
            preexec_fn=_unblock_signals,
        )
        self.helpers = {self._successor.pid}
        os.close(lifeline)

    def start(self) -> None:
        self._thread.start()

    def let_go(self) -> None:
        os.close(self._sink)

    def resize(self) -> None:
        if self._is_terminal:
            with contextlib.suppress(termios.error):
                termios.tcsetwinsize(self._source, termios.tcgetwinsize(STDERR))

    def finish(self) -> None:
        """Pass on what has been written, and leave whatever comes later to the successor."""
        os.write(self._stopper, b"\0")
        self._thread.join()

    def send_keys(self, keys: bytes) -> None:
        if self._is_terminal:
            os.write(self._source, keys)

    def _pass_on(self) -> None:
        is_at_the_end = False
        try:
            is_at_the_end = self._copy()
        except OSError as error:
            # A terminal ends with an error. If our own reader leaves, the job must see that too.
            is_at_the_end = error.errno in _READER_HAS_LEFT
        finally:
            self._is_terminal = False
            os.close(self._source)
            os.close(self._lifeline)
        if is_at_the_end:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._successor.wait(_SUCCESSOR_SECONDS)

    def _copy(self) -> bool:
        """Returns whether the output has ended, and False if we were told to finish first."""
        poll = select.poll()
        poll.register(self._source, select.POLLIN)
        poll.register(self._stop, select.POLLIN)
        # A helper that never stops writing must not keep us, so what is left to copy is bounded.
        left = _LARGEST_BACKLOG
        while left > 0 and self._source in (ready := dict(poll.poll())):
            if not (data := os.read(self._source, _LARGEST_READ)):
                return True
            self._keep(data)
            _write_all(data)
            if self._stop in ready:
                left -= len(data)
            elif len(data) < _SMALL_READ:
                time.sleep(_PAUSE_SECONDS)
        return False


def _unblock_signals() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, ())


def _write_all(data: bytes) -> None:
    while data:
        select.select([], [STDERR], [])  # Another program may have made it non-blocking.
        try:
            data = data[os.write(STDERR, data) :]
        except BlockingIOError:
            continue
        except OSError as error:
            if error.errno in _READER_HAS_LEFT:
                raise
            return  # A full disk loses these lines, and may have room again for the next.
