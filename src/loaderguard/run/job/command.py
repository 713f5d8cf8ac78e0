"""Runs the user's command as it would run without us.

A thread of its own passes signals on and reaps, and does nothing else. So the job gets its signals
whatever becomes of the thread that watches it.
"""

import contextlib
import errno
import os
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from typing import Self

from ... import linux
from ...core.errors import UsageError
from ...observe.linux import process, procfs
from ...observe.shared_files import SharedFiles
from ...subject import sweep
from .members import Members
from .output import STDERR, LogFile
from .relay import Relay
from .signals import Forwarder

_TOLD_TO_END = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_STANDARD_STREAMS = 3
_SHELL = "/bin/sh"
_SIGNALLED = 128
_TICK_SECONDS = 0.25
_LAST_WORDS_SECONDS = 3.0
"""How long the watcher has to finish once the user has told us to go."""


class Job:
    def __init__(self, command: Sequence[str], variables: Mapping[str, str]) -> None:
        """`variables` are added to the environment that we were started with."""
        self.status: int | None = None
        """As `subprocess` gives it, which is negative for a signal."""
        self.has_ended = threading.Event()
        self.is_given_up = False
        self.told_to_end_at: float | None = None
        """When the job last got a signal that asks it to end, and that it does not ignore."""
        self.is_abandoned = False
        """Whether such a signal came after the job's end, so that we are to wait no longer."""
        self.shared_files = SharedFiles()
        # Python may have added a locale to its own environment since it started.
        self._environment = {**process.environment_of(os.getpid()), **variables}
        self._reaping = threading.Lock()
        self._has_started, self._is_closed = threading.Event(), threading.Event()
        self._attendant = threading.Thread(target=self._attend_until_closed, daemon=True)
        _fill_closed_streams()
        linux.become_subreaper()
        # If SIGCHLD stayed ignored, no exit status would be kept.
        self._ignored_sigchld = signal.signal(signal.SIGCHLD, signal.SIG_DFL) == signal.SIG_IGN
        self._signals = Forwarder(command)
        self.output = LogFile() if LogFile.is_standard_error() else Relay()
        try:
            # The job dies with us, so whatever can fail comes before it. Both threads only wait.
            self.output.start()
            self._attendant.start()
            self._process = self._start(command)
        except (OSError, RuntimeError) as error:
            self._signals.close()
            cause = error.strerror if isinstance(error, OSError) else error
            raise UsageError(f"cannot run {command[0]}: {cause}") from None
        self.pid = self._process.pid
        names = (
            process.stream_of(os.getpid(), number)
            for number in (0, 1, self.output.stderr or STDERR)
        )
        self.streams = set(filter(None, names))
        observers = {os.getpid(), *self.output.helpers, *self._signals.helpers}
        self.members = Members(os.getpid(), self.pid, observers, self.streams)
        self.shared_files.note_processes([self.pid])
        self.output.let_go()
        self._has_started.set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        """The job dies with us, so we stay until it has ended or `--kill` has given it up."""
        if not self.is_given_up:
            self.wait()
        self._is_closed.set()
        os.kill(os.getpid(), signal.SIGCHLD)  # This wakes the attendant.
        self._attendant.join()
        self._signals.close()
        self.output.finish()
        for pid in self._signals.helpers:
            if not process.stat_of(pid).is_stopped:
                with contextlib.suppress(ChildProcessError):
                    os.waitpid(pid, 0)

    def wait(self) -> int:
        self.has_ended.wait()
        assert self.status is not None
        return self.status

    def _start(self, command: Sequence[str]) -> subprocess.Popen[bytes]:
        try:
            return subprocess.Popen(
                command,
                stdout=self.output.stdout,
                stderr=self.output.stderr,
                env=self._environment,
                close_fds=False,
                preexec_fn=self._prepare_child,
            )
        except OSError as error:
            if error.errno != errno.ENOEXEC or command[0] == _SHELL:
                raise
        # A shell runs a file with no #! line as a script.
        return self._start([_SHELL, shutil.which(command[0]) or command[0], *command[1:]])

    def _prepare_child(self) -> None:
        linux.die_with_parent()  # SIGKILL cannot be passed on in any other way.
        if self._ignored_sigchld:
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_SETMASK, self._signals.old_mask)

    def _attend_until_closed(self) -> None:
        self._has_started.wait()
        while not self._is_closed.is_set() and not self.is_abandoned:
            self._signals.wait(_TICK_SECONDS)
            with contextlib.suppress(OSError):  # One failure must not cost the later signals.
                self._pass_on()
            self._reap()
        # The watcher may be stuck on the file system that the job was stuck on.
        if not self._is_closed.wait(_LAST_WORDS_SECONDS):
            os._exit(exit_status_of(self.wait()))

    def _pass_on(self) -> None:
        if self.status is None:
            numbers = self._signals.pass_on(self.pid)
            if any(n in _TOLD_TO_END and not procfs.ignores(self.pid, n) for n in numbers):
                self.told_to_end_at = time.monotonic()
        else:
            numbers = self._signals.discard()
            self.is_abandoned |= any(
                n in _TOLD_TO_END and signal.getsignal(n) != signal.SIG_IGN for n in numbers
            )
        if signal.SIGWINCH in numbers:
            self.output.resize()

    def _reap(self) -> None:
        with self._reaping:
            if (status := sweep.reap().get(self.pid)) is not None:
                self.status = self._process.returncode = status
                self.has_ended.set()

    def signal_child(self, pid: int, number: int) -> None:
        """Only a child is signalled, as its id cannot become another's until we reap it."""
        with self._reaping, contextlib.suppress(PermissionError):
            if process.parent_of(pid) == os.getpid():
                os.kill(pid, number)


def exit_status_of(status: int) -> int:
    """As a shell gives it."""
    return status if status >= 0 else _SIGNALLED - status


def _fill_closed_streams() -> None:
    """None of our own descriptors may take a standard stream's number."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) < _STANDARD_STREAMS:
        pass
    os.close(descriptor)
