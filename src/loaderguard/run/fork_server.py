"""The supervisor's handle on a fork server: a process that imports once, and forks reapers."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import threading
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ..core.errors import TargetError
from ..observe.linux.clock_library import NoClockError
from ..observe.linux.shared_clock import preloading_the_clock
from ..protocol.folder import fork_server_log
from ..targets import Target
from .connection import CLOSE_SECONDS, Connection
from .package_links import expose


class UnfitImportError(Exception):
    """A learned import has left something in the fork server that must not be forked."""

    def __init__(self, module: str) -> None:
        self.module = module


@dataclass(frozen=True)
class Preloads:
    """What a fork server imports before it forks."""

    frameworks: list[str] = field(default_factory=list)
    learned: list[str] = field(default_factory=list)
    """Modules that are imported after the frameworks, and checked to be safe to fork."""


class ForkServer:
    def __init__(
        self, target: Target, preloads: Preloads, wall_clock: bool, cancelled: threading.Event
    ) -> None:
        """Unless `wall_clock`, a NoClockError says why it cannot start with the shared clock."""
        self.folder = Path(tempfile.mkdtemp(prefix="loaderguard-"))
        self._log = Path(fork_server_log(str(self.folder)))
        self._python = target.python
        self._process: subprocess.Popen[bytes] | None = None
        near_end, far_end = socket.socketpair()
        self._connection = Connection(near_end, target.python, self._log, cancelled)
        try:
            with far_end:
                variables = {} if wall_clock else preloading_the_clock(self.folder)
                self._start(target, preloads, far_end.fileno(), variables)
            self._wait_until_ready(wall_clock)
        except BaseException:
            if self._process is not None:
                self._process.kill()  # It has no subject yet, and may be deep in an import.
            self.close()
            raise

    def _start(
        self, target: Target, preloads: Preloads, control: int, variables: dict[str, str]
    ) -> None:
        setup = {
            "control": control,
            "folder": str(self.folder),
            "target": asdict(target),
            "preload": preloads.frameworks,
            "learned": preloads.learned,
        }
        script = expose(self.folder) / "subject" / "main.py"
        environment = {**os.environ, **variables}
        # Unbuffered, the tracebacks of two workers mix within a line, and lose their place.
        environment.pop("PYTHONUNBUFFERED", None)
        with open(self._log, "wb") as log:
            try:
                self._process = subprocess.Popen(
                    [target.python, script, json.dumps(setup)],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=[control],
                    env=environment,
                    start_new_session=True,
                )
            except OSError as error:
                raise TargetError(f"cannot run {target.python}: {error.strerror}") from None

    def _wait_until_ready(self, wall_clock: bool) -> None:
        no_clock = NoClockError(f"{self._python} cannot preload the clock")
        try:
            unfit = self._connection.expect("unfit")
        except TargetError:
            if not wall_clock and not self._connection.alive:  # It may have died of the library.
                raise no_clock from None
            raise
        if not wall_clock and not self._connection.answers["has_clock"]:
            raise no_clock
        if unfit:
            self.close()  # A hang-up, unlike a kill, also ends what the import has started.
            raise UnfitImportError(unfit)

    def close(self) -> None:
        """Hanging up ends the fork server and all its reapers, which clean up as they go."""
        self._connection.hang_up()
        if self._process is not None:
            try:
                self._process.wait(CLOSE_SECONDS)
            except subprocess.TimeoutExpired:
                self._process.kill()
                self._process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)
