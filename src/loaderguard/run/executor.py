"""Runs scenarios against one target, one at a time."""

import contextlib
import os
import shutil
import tempfile
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from ..core.errors import TargetError
from ..judge.capabilities import Capabilities
from ..judge.history import History, Machine
from ..observe.clock import Clock, SkippingClock
from ..observe.linux import machine, procfs
from ..observe.linux.clock_library import NoClockError
from ..protocol.folder import RunFolder
from ..scenario import Scenario
from ..targets import Target
from .case_reader import CaseReader
from .event_reader import EventReader, RunOver
from .fork_server import ForkServer, Preloads, UnfitImportError
from .gates import Gates
from .order import is_about_the_exit
from .reaper import ForkServerGoneError, ReaperHandle
from .supervisor import Mode, Supervisor


class Executor:
    def __init__(
        self,
        target: Target,
        *,
        fresh: bool = False,
        wall_clock: bool = False,
        cancelled: threading.Event | None = None,
    ) -> None:
        """Once `cancelled` is set, a run raises Cancelled."""
        self.why_no_clock: str | None = None
        """Why it has had to fall back to the wall clock."""
        self._wall_clock = wall_clock
        self._cancelled = cancelled or threading.Event()
        self._target = target
        self._preloads = Preloads()
        self.is_fresh = fresh
        self._process: ForkServer | None = None
        self._borrowed: str | None = None
        self._reaper: ReaperHandle | None = None

    @property
    def warm_server(self) -> str | None:
        """The folder of the running fork server, which lasts until its owner is closed."""
        return self._borrowed or (str(self._process.folder) if self._process else None)

    def borrow(self, warm_server: str | None) -> None:
        """Use another executor's fork server, which must have the same imports."""
        self._borrowed = warm_server

    def preload(self, frameworks: Iterable[str]) -> None:
        """From now on, fork subjects from a fork server that has imported these."""
        self._use(replace(self._preloads, frameworks=self._target.preloadable(frameworks)))

    def preload_numpy(self) -> None:
        """The test dataset imports it. If the target adds no framework, one fork server will do."""
        self._use(Preloads(frameworks=["numpy"]))

    def preload_also(self, learned: Sequence[str]) -> None:
        self._use(replace(self._preloads, learned=list(learned)))

    def _use(self, preloads: Preloads) -> None:
        if preloads != self._preloads and not self.is_fresh:
            self._preloads = preloads
            self.close()

    def run(self, scenario: Scenario, capabilities: Capabilities, mode: Mode) -> History:
        history = History(scenario, capabilities, working_folder=os.getcwd())
        with self._a_reaper() as reaper, _folder_in(reaper) as folder:
            self._record(self._reader(reaper, folder, history, mode), folder, mode)
        return history

    def run_cases(
        self, cases: Sequence[Scenario], capabilities: Capabilities, stop_at: float
    ) -> list[History]:
        """Run them in one process, up to the first that stalls, hangs or crashes."""
        first = History(cases[0], capabilities, working_folder=os.getcwd())
        mode = Mode.STOP_AT_FIRST_STALL
        with self._a_reaper() as reaper, _folder_in(reaper) as folder:
            clock, cap = _clock_for(reaper, mode), self._target.memory_cap
            reader = CaseReader(reaper, clock, folder, first, cap, cases, stop_at)
            sent = [case.to_json(with_defaults=False) for case in cases]
            self._record(reader, folder, mode, cases=sent)
        return reader.histories

    @contextlib.contextmanager
    def _a_reaper(self) -> Iterator[ReaperHandle]:
        reusable = False
        try:
            try:
                reaper = self.start()
            except UnfitImportError:  # It was fit in the preflight, perhaps on another host.
                self.preload_also([])
                reaper = self.start()
            yield reaper
            reusable = reaper.alive
        finally:
            if self.is_fresh:
                self.close()
            elif not reusable:
                self._close_reaper()

    def start(self) -> ReaperHandle:
        """The reaper, started if need be. That may raise an UnfitImportError."""
        while self._reaper is None:
            try:
                self._reaper = self._borrowed_reaper() or self._own_reaper()
            except NoClockError as error:
                self._wall_clock, self.why_no_clock = True, str(error)
        return self._reaper

    def _borrowed_reaper(self) -> ReaperHandle | None:
        if self._borrowed is None:
            return None
        with contextlib.suppress(ForkServerGoneError):
            reaper = self._reaper_from(self._borrowed)
            # Yama shows a process's wait states only to its ancestors.
            if not procfs.caveat(reaper.pid):
                return reaper
            reaper.close()
        self._borrowed = None
        return None

    def _own_reaper(self) -> ReaperHandle:
        if self._process is not None:
            with contextlib.suppress(ForkServerGoneError):
                return self._reaper_from(str(self._process.folder))
            self.close()
        self._process = ForkServer(self._target, self._preloads, self._wall_clock, self._cancelled)
        try:
            return self._reaper_from(str(self._process.folder))
        except ForkServerGoneError:
            raise TargetError(f"{self._target.python} ended after its imports") from None

    def _reaper_from(self, server: str) -> ReaperHandle:
        return ReaperHandle(server, self._target.python, self._wall_clock, self._cancelled)

    def _record(self, reader: EventReader, folder: RunFolder, mode: Mode, **more: object) -> None:
        reaper, history = reader.reaper, reader.history
        history.caveat = procfs.caveat(reaper.pid)
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(reader.close)
            gates = Gates(folder)
            cleanup.callback(gates.open_all)
            supervisor = Supervisor(reader, gates, mode)
            reaper.launch(
                folder,
                history.scenario,
                target=asdict(self._target),
                resets=history.capabilities.resets,
                endless=history.capabilities.contract.endless,
                **self._switches(history.scenario, mode),
                **more,
            )
            with contextlib.suppress(RunOver):
                supervisor.supervise()
            reader.finish()
            free = shutil.disk_usage(folder.path).free
            reader.history.machine = Machine(
                machine.shared_memory_bytes(), free, machine.descriptor_limit()
            )
            reader.history.left_in_shared_memory = reaper.sweep()

    def _reader(
        self, reaper: ReaperHandle, folder: RunFolder, history: History, mode: Mode
    ) -> EventReader:
        clock = _clock_for(reaper, mode)
        return EventReader(reaper, clock, folder, history, self._target.memory_cap)

    def _switches(self, scenario: Scenario, mode: Mode) -> dict[str, object]:
        return {
            "record_lines": {Mode.RECORD_LINES: "all", Mode.RECORD_NEW_LINES: "new"}.get(mode),
            "record_imports": mode is Mode.STOP_BEFORE_EXIT,
            "whole_exit": self.is_fresh or mode is Mode.FULL or is_about_the_exit(scenario),
        }

    def close(self) -> None:
        process, self._process, self._borrowed = self._process, None, None
        try:
            self._close_reaper()
        finally:
            if process is not None:
                process.close()

    def _close_reaper(self) -> None:
        reaper, self._reaper = self._reaper, None
        if reaper is not None:
            reaper.close()


@contextlib.contextmanager
def _folder_in(reaper: ReaperHandle) -> Iterator[RunFolder]:
    """After an error it is left to the reaper, which first kills what may still write to it."""
    folder = RunFolder(tempfile.mkdtemp(prefix="", dir=reaper.folder))
    for file in (folder.events, folder.output, folder.stacks):
        Path(file).touch()
    yield folder
    shutil.rmtree(folder.path, ignore_errors=True)


def _clock_for(reaper: ReaperHandle, mode: Mode) -> Clock:
    if reaper.clock is None:
        return Clock(reaper.pid)
    reaper.clock.reset()
    if mode is Mode.STOP_BEFORE_EXIT:  # That is the preflight, whose complaints nothing confirms.
        return Clock(reaper.pid)
    return SkippingClock(reaper.pid, reaper.clock)
