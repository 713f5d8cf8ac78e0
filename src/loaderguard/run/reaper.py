"""The supervisor's handle on a reaper, which a fork server forks for it."""

import contextlib
import os
import shutil
import signal
import socket
import tempfile
import threading
from pathlib import Path

from .. import linux
from ..observe.linux.clock_library import NoClockError
from ..observe.linux.shared_clock import SharedClock
from ..protocol.folder import FORK_SERVER_SOCKET, RunFolder, fork_server_log
from ..scenario import Scenario
from .connection import Connection


class ForkServerGoneError(Exception):
    """The fork server has ended, or is on another host."""


class ReaperHandle:
    def __init__(
        self, server: str, python: str, wall_clock: bool, cancelled: threading.Event
    ) -> None:
        """`server` is the fork server's folder. Unless `wall_clock`, NoClockError may be raised."""
        self.pid = 0
        self.folder = Path(tempfile.mkdtemp(prefix="loaderguard-"))
        self._connection: Connection
        try:
            self.clock = None if wall_clock else SharedClock(self.folder)
            log = Path(fork_server_log(server))
            self._connection = Connection(_connect(server), python, log, cancelled)
        except BaseException:
            shutil.rmtree(self.folder, ignore_errors=True)
            raise
        try:
            variables = self.clock.environment() if self.clock else {}
            self._connection.ask({"folder": str(self.folder), "variables": variables})
            self.pid = self._connection.expect("reaper")
            if self.clock and not self._connection.answers["has_clock"]:
                raise NoClockError(f"{python} cannot map the clock's file")
        except BaseException:
            self.close()
            raise

    @property
    def alive(self) -> bool:
        return self._connection.alive

    def launch(self, folder: RunFolder, scenario: Scenario, **switches: object) -> None:
        self._connection.answers.clear()
        self._connection.ask({"folder": folder.path, "scenario": scenario.to_json(), **switches})
        self.subject: int = self._connection.expect("pid")

    @property
    def status(self) -> int | None:
        return self._connection.answers.get("status")

    def sweep(self) -> list[str]:
        """Remove what the scenario left. Returns the shared-memory files among it."""
        if not self.alive:
            return []
        self._connection.ask({})
        return list(self._connection.expect("swept"))

    def listen(self, seconds: float) -> None:
        """Sleep, but wake when the reaper says something, such as the subject's exit."""
        self._connection.listen(seconds)

    def close(self) -> None:
        """Hanging up makes the reaper remove its descendants and its folder."""
        self._connection.hang_up(waits=True)
        if self.alive and self.pid:  # It still holds its socket, so the id is still its own.
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
        shutil.rmtree(self.folder, ignore_errors=True)


def _connect(server: str) -> socket.socket:
    end = socket.socket(socket.AF_UNIX)
    try:
        with linux.short_path_to(server) as folder:
            end.connect(os.path.join(folder, FORK_SERVER_SOCKET))
    except BaseException as error:
        end.close()
        if isinstance(error, ConnectionError | FileNotFoundError | PermissionError):
            raise ForkServerGoneError from None
        raise
    return end
