"""Plays scenarios against one target, one at a time."""

import contextlib
import os
import shutil
import tempfile
import threading
from collections.abc import Iterable
from pathlib import Path

from .. import steps
from ..judge.capabilities import Capabilities
from ..judge.history import History, Machine
from ..observe.clock import Clock, SkippingClock
from ..observe.linux import machine, procfs
from ..observe.linux.clock_library import NoClockError
from ..scenario import Scenario
from ..subject.folder import PlayFolder
from ..targets import Target
from .gates import Gates
from .launcher import LauncherHandle
from .recorder import PlayOver, Recorder
from .supervisor import Mode, Supervisor


class Runner:
    def __init__(
        self,
        target: Target,
        *,
        fresh: bool = False,
        wall_clock: bool = False,
        cancelled: threading.Event | None = None,
    ) -> None:
        """Once `cancelled` is set, a play raises Cancelled."""
        self.why_no_clock: str | None = None
        """Why it has had to fall back to the wall clock."""
        self._wall_clock = wall_clock
        self._cancelled = cancelled or threading.Event()
        self._target = target
        self._preload: list[str] = []
        self._fresh = fresh
        self._launcher: LauncherHandle | None = None

    @property
    def scratch(self) -> Path | None:
        """While a launcher is running, a folder that is removed even if this process is killed."""
        return None if self._launcher is None else self._launcher.folder

    def preload(self, frameworks: Iterable[str]) -> None:
        """From now on, fork subjects from a template that has imported these."""
        modules = [] if self._fresh else self._target.preloadable(frameworks)
        if modules != self._preload:
            self._preload = modules
            self.close()

    def play(self, scenario: Scenario, capabilities: Capabilities, mode: Mode) -> History:
        history = History(
            scenario,
            capabilities,
            working_folder=os.getcwd(),
        )
        reusable = False
        try:
            if self._launcher is None:
                self._launcher = self._start_launcher()
            self._record(self._launcher, history, mode)
            reusable = not self._fresh and self._launcher.alive
        finally:
            if not reusable:
                self.close()
        return history

    def _start_launcher(self) -> LauncherHandle:
        try:
            return LauncherHandle(self._target, self._preload, self._wall_clock, self._cancelled)
        except NoClockError as error:
            self._wall_clock, self.why_no_clock = True, str(error)
            return self._start_launcher()

    def _record(self, launcher: LauncherHandle, history: History, mode: Mode) -> None:
        folder = PlayFolder(tempfile.mkdtemp(prefix="", dir=launcher.folder))
        for file in (folder.events, folder.output, folder.stacks):
            Path(file).touch()
        history.caveat = procfs.caveat(launcher.pid)
        clock = _clock_for(launcher, mode)
        with contextlib.ExitStack() as cleanup:
            gates = Gates(folder)
            cleanup.callback(gates.open_all)
            recorder = Recorder(launcher, clock, folder, history, self._target.memory_cap)
            cleanup.callback(recorder.close)
            supervisor = Supervisor(recorder, gates, mode)
            launcher.launch(
                folder,
                history.scenario,
                record_lines=mode is Mode.RECORD_LINES,
                whole_exit=self._fresh or _is_about_the_exit(history.scenario),
            )
            with contextlib.suppress(PlayOver):
                supervisor.supervise()
            recorder.finish()
            free = shutil.disk_usage(folder.path).free
            history.machine = Machine(
                machine.shared_memory_bytes(), free, machine.descriptor_limit()
            )
            history.left_in_shared_memory = launcher.sweep()
        shutil.rmtree(folder.path, ignore_errors=True)

    def close(self) -> None:
        launcher, self._launcher = self._launcher, None
        if launcher is not None:
            launcher.close()


def _is_about_the_exit(scenario: Scenario) -> bool:
    """A leak check also looks at the shared memory that is left after the exit."""
    return scenario.has(steps.Exit) or scenario.leak_check


def _clock_for(launcher: LauncherHandle, mode: Mode) -> Clock:
    if launcher.clock is None:
        return Clock(launcher.pid)
    launcher.clock.reset()
    if mode is Mode.STOP_BEFORE_EXIT:  # That is the preflight, whose complaints nothing confirms.
        return Clock(launcher.pid)
    return SkippingClock(launcher.pid, launcher.clock)
