"""The supervisor's handle on a launcher process."""

import contextlib
import json
import os
import select
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ..core.errors import TargetError
from ..observe.linux.clock_library import NoClockError
from ..observe.linux.shared_clock import SharedClock
from ..scenario import Scenario
from ..subject.folder import PlayFolder
from ..targets import Target
from .package_links import expose

_ANSWER_SECONDS = 120.0
_CLOSE_SECONDS = 10.0


class Cancelled(BaseException):
    """Another thread has called the play off."""


class UnfitImportError(Exception):
    """A learned import has left something in the launcher that must not be forked."""

    def __init__(self, module: str) -> None:
        self.module = module


@dataclass(frozen=True)
class Template:
    """What a launcher imports before it forks."""

    frameworks: list[str] = field(default_factory=list)
    learned: list[str] = field(default_factory=list)
    """These come after the frameworks, and are checked."""


class LauncherHandle:
    def __init__(
        self, target: Target, template: Template, wall_clock: bool, cancelled: threading.Event
    ) -> None:
        """Unless `wall_clock`, a NoClockError says why it cannot start with the shared clock."""
        self.alive = True
        self._cancelled = cancelled
        self._python = target.python
        self._answers: dict[str, Any] = {}
        self._partial = b""
        self._control, far_end = socket.socketpair()
        self.folder = Path(tempfile.mkdtemp(prefix="loaderguard-"))
        self._process: subprocess.Popen[bytes] | None = None
        try:
            with far_end:
                self.clock = None if wall_clock else SharedClock(self.folder)
                self._start(target, template, far_end.fileno())
            self._wait_until_ready()
        except BaseException:
            if self._process is not None:
                self._process.kill()  # It has no subject yet, and may be deep in an import.
            self.close()
            raise

    def _start(self, target: Target, template: Template, control: int) -> None:
        setup = {
            "control": control,
            "folder": str(self.folder),
            "target": asdict(target),
            "preload": template.frameworks,
            "learned": template.learned,
        }
        script = expose(self.folder) / "subject" / "main.py"
        with open(self.folder / "log", "wb") as log:
            try:
                self._process = subprocess.Popen(
                    [target.python, script, json.dumps(setup)],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=[control],
                    env={**os.environ, **self.clock.environment()} if self.clock else None,
                    start_new_session=True,
                )
            except OSError as error:
                raise TargetError(f"cannot run {target.python}: {error.strerror}") from None
        self.pid = self._process.pid

    def _wait_until_ready(self) -> None:
        no_clock = NoClockError(f"{self._python} cannot preload the clock")
        try:
            self._expect("ready")
        except TargetError:
            if self.clock and not self.alive:  # The library may be what it died of.
                raise no_clock from None
            raise
        if self.clock and not self._answers["has_clock"]:
            raise no_clock
        if self._answers["unfit"]:
            self.close()  # A hang-up, unlike a kill, also ends what the import has started.
            raise UnfitImportError(self._answers["unfit"])

    def launch(self, folder: PlayFolder, scenario: Scenario, **switches: object) -> None:
        self._answers.clear()
        self._ask({"folder": folder.path, "scenario": scenario.to_json(), **switches})
        self.subject: int = self._expect("pid")

    @property
    def status(self) -> int | None:
        return self._answers.get("status")

    def sweep(self) -> list[str]:
        """Remove what the scenario left. Returns the shared-memory files among it."""
        if not self.alive:
            return []
        self._ask({})
        return list(self._expect("swept"))

    def listen(self, seconds: float) -> None:
        """Sleep, but wake when the launcher says something, such as the subject's exit."""
        if self._cancelled.is_set():
            raise Cancelled
        watch = select.poll()
        watch.register(self._control, select.POLLIN)
        if not watch.poll(int(seconds * 1000)):
            return
        try:
            data = self._control.recv(1 << 16)
        except ConnectionError:
            data = b""
        self.alive = bool(data)
        *lines, self._partial = (self._partial + data).split(b"\n")
        for line in lines:
            self._answers.update(json.loads(line))

    def _ask(self, request: dict[str, Any]) -> None:
        with contextlib.suppress(ConnectionError):  # `_expect` reports that.
            self._control.sendall(json.dumps(request).encode() + b"\n")

    def _expect(self, key: str) -> Any:
        deadline = time.monotonic() + _ANSWER_SECONDS
        while key not in self._answers:
            if not self.alive or time.monotonic() > deadline:
                said = (self.folder / "log").read_text(errors="replace").strip().splitlines()[-1:]
                raise TargetError(": ".join([f"{self._python} could not start a subject", *said]))
            self.listen(0.1)
        return self._answers[key]

    def close(self) -> None:
        """Hanging up makes the launcher remove its descendants and its folder."""
        self._control.close()
        if self._process is not None:
            try:
                self._process.wait(_CLOSE_SECONDS)
            except subprocess.TimeoutExpired:
                self._process.kill()
                self._process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)
