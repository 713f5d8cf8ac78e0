"""Plays scenarios against one target, one at a time."""

import contextlib
import os
import shutil
import tempfile
import threading
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from ..core.errors import TargetError
from ..judge.capabilities import Capabilities
from ..judge.history import History, Machine
from ..observe.clock import Clock, SkippingClock
from ..observe.linux import machine, procfs
from ..observe.linux.clock_library import NoClockError
from ..protocol.folder import PlayFolder
from ..scenario import Scenario
from ..targets import Target
from .gates import Gates
from .launcher import LauncherHandle, TemplateGoneError
from .order import is_about_the_exit
from .recorder import PlayOver, Recorder
from .supervisor import Mode, Supervisor
from .template_process import Template, TemplateProcess, UnfitImportError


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
        self._template = Template()
        self.is_fresh = fresh
        self._process: TemplateProcess | None = None
        self._borrowed: str | None = None
        self._launcher: LauncherHandle | None = None

    @property
    def warm_template(self) -> str | None:
        """The folder of its template, if that is running. It lasts until its owner is closed."""
        return self._borrowed or (str(self._process.folder) if self._process else None)

    def borrow(self, warm_template: str | None) -> None:
        """Use another runner's template, which must have the same imports, in place of its own."""
        self._borrowed = warm_template

    def preload(self, frameworks: Iterable[str]) -> None:
        """From now on, fork subjects from a template that has imported these."""
        self._use(replace(self._template, frameworks=self._target.preloadable(frameworks)))

    def preload_also(self, learned: Sequence[str]) -> None:
        self._use(replace(self._template, learned=list(learned)))

    def _use(self, template: Template) -> None:
        if template != self._template and not self.is_fresh:
            self._template = template
            self.close()

    def play(self, scenario: Scenario, capabilities: Capabilities, mode: Mode) -> History:
        history = History(
            scenario,
            capabilities,
            working_folder=os.getcwd(),
        )
        reusable = False
        try:
            try:
                launcher = self.start()
            except UnfitImportError:  # It was fit in the preflight, perhaps on another host.
                self.preload_also([])
                launcher = self.start()
            self._record(launcher, history, mode)
            reusable = launcher.alive
        finally:
            if self.is_fresh:
                self.close()
            elif not reusable:
                self._close_launcher()
        return history

    def start(self) -> LauncherHandle:
        """The launcher, started if need be. That may raise an UnfitImportError."""
        while self._launcher is None:
            try:
                self._launcher = self._borrowed_launcher() or self._own_launcher()
            except NoClockError as error:
                self._wall_clock, self.why_no_clock = True, str(error)
        return self._launcher

    def _borrowed_launcher(self) -> LauncherHandle | None:
        if self._borrowed is None:
            return None
        with contextlib.suppress(TemplateGoneError):
            launcher = self._launcher_from(self._borrowed)
            # Yama shows a process's wait states only to its ancestors.
            if not procfs.caveat(launcher.pid):
                return launcher
            launcher.close()
        self._borrowed = None
        return None

    def _own_launcher(self) -> LauncherHandle:
        if self._process is not None:
            with contextlib.suppress(TemplateGoneError):
                return self._launcher_from(str(self._process.folder))
            self.close()
        self._process = TemplateProcess(
            self._target, self._template, self._wall_clock, self._cancelled
        )
        try:
            return self._launcher_from(str(self._process.folder))
        except TemplateGoneError:
            raise TargetError(f"{self._target.python} ended after its imports") from None

    def _launcher_from(self, template: str) -> LauncherHandle:
        return LauncherHandle(template, self._target.python, self._wall_clock, self._cancelled)

    def _record(self, launcher: LauncherHandle, history: History, mode: Mode) -> None:
        folder = PlayFolder(tempfile.mkdtemp(prefix="", dir=launcher.folder))
        for file in (folder.events, folder.output, folder.stacks):
            Path(file).touch()
        history.caveat = procfs.caveat(launcher.pid)
        with contextlib.ExitStack() as cleanup:
            gates = Gates(folder)
            cleanup.callback(gates.open_all)
            recorder = self._recorder(launcher, folder, history, mode)
            cleanup.callback(recorder.close)
            supervisor = self._supervisor(recorder, gates, mode)
            launcher.launch(
                folder,
                history.scenario,
                resets=history.capabilities.resets,
                endless=history.capabilities.contract.endless,
                **self._switches(history.scenario, mode),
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

    def _recorder(
        self, launcher: LauncherHandle, folder: PlayFolder, history: History, mode: Mode
    ) -> Recorder:
        clock = _clock_for(launcher, mode)
        return Recorder(launcher, clock, folder, history, self._target.memory_cap)

    def _supervisor(self, recorder: Recorder, gates: Gates, mode: Mode) -> Supervisor:
        return Supervisor(recorder, gates, mode)

    def _switches(self, scenario: Scenario, mode: Mode) -> dict[str, object]:
        return {
            "record_lines": {Mode.RECORD_LINES: "all", Mode.RECORD_NEW_LINES: "new"}.get(mode),
            "record_imports": mode is Mode.STOP_BEFORE_EXIT,
            "whole_exit": self.is_fresh or mode is Mode.FULL or is_about_the_exit(scenario),
        }

    def close(self) -> None:
        process, self._process, self._borrowed = self._process, None, None
        try:
            self._close_launcher()
        finally:
            if process is not None:
                process.close()

    def _close_launcher(self) -> None:
        launcher, self._launcher = self._launcher, None
        if launcher is not None:
            launcher.close()


def _clock_for(launcher: LauncherHandle, mode: Mode) -> Clock:
    if launcher.clock is None:
        return Clock(launcher.pid)
    launcher.clock.reset()
    if mode is Mode.STOP_BEFORE_EXIT:  # That is the preflight, whose complaints nothing confirms.
        return Clock(launcher.pid)
    return SkippingClock(launcher.pid, launcher.clock)
