"""Starts the user's command as it would start without us, and ends it if need be."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Sequence

from ..core.errors import UsageError
from ..observe.linux import process, procfs
from ..observe.snapshot import Snapshot
from ..subject import linux, sweep
from .relay import Relay
from .signals import Signals

_GRACE_SECONDS = 3.0


class Job:
    def __init__(self, command: Sequence[str]) -> None:
        self.status: int | None = None
        """As `subprocess` gives it, which is negative for a signal."""
        self.was_signalled = False
        linux.become_subreaper()
        self._signals = Signals()
        self.relay = Relay()
        try:
            self._process = subprocess.Popen(
                command,
                stdout=self.relay.stdout,
                stderr=self.relay.stderr,
                close_fds=False,
                preexec_fn=self._prepare_child,
            )
        except OSError as error:
            self._signals.stop_helper()
            raise UsageError(f"cannot run {command[0]}: {error.strerror}") from None
        self.pid = self._process.pid
        ours = [0, 1, self.relay.stderr]
        self.streams = {process.file_of(os.getpid(), each) for each in ours} - {None}
        self.relay.start()

    def _prepare_child(self) -> None:
        linux.die_with_parent()  # SIGKILL cannot be passed on in any other way.
        self._signals.unblock()

    def pids(self) -> list[int]:
        return [each for each in linux.descendants(os.getpid()) if each != self._signals.helper_pid]

    def snapshot(self) -> Snapshot:
        return procfs.snapshot_of(self.pids())

    def wait(self, seconds: float) -> bool:
        """Wait for so long, or for a signal or a child's end. True if a signal was passed on."""
        number = self._signals.wait(seconds)
        if number == signal.SIGWINCH:
            self.relay.resize()
            return False
        if number is not None:
            self.was_signalled |= number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
            if not self._signals.went_to_the_group(number):
                self._send(number)
        if (status := sweep.reap().get(self.pid)) is not None:
            self.status = self._process.returncode = status
        return number is not None

    def _send(self, number: int) -> None:
        if self.status is None:  # Until it is reaped, its id cannot be another's.
            with contextlib.suppress(PermissionError):
                os.kill(self.pid, number)

    def end(self) -> None:
        """A launcher gets a moment to stop its ranks, and a handler to save."""
        self._send(signal.SIGTERM)
        deadline = time.monotonic() + _GRACE_SECONDS
        while self.status is None and (left := deadline - time.monotonic()) > 0:
            self.wait(left)
        with contextlib.suppress(PermissionError):  # It has changed its user, as sudo does.
            sweep.kill_descendants()

    def close(self) -> None:
        self._signals.stop_helper()
        self.relay.finish()
