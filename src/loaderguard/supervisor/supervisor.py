"""Plays scenarios against one target, one at a time."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from ..contract import Contract
from ..history import History
from ..scenario import Scenario
from ..subject.link import Link
from ..targets import Target
from .conductor import Conductor, Manner
from .gates import Gates
from .launcher import LauncherHandle
from .watch import PlayOver, Watch


class Supervisor:
    def __init__(self, target: Target, *, fresh: bool = False) -> None:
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

    def play(
        self, scenario: Scenario, contract: Contract, manner: Manner = Manner.THOROUGH
    ) -> History:
        reusable = False
        try:
            if self._launcher is None:
                self._launcher = LauncherHandle(self._target, self._preload)
            history = self._play(self._launcher, scenario, contract, manner)
            reusable = not self._fresh and self._launcher.alive
        finally:
            if not reusable:
                self.close()
        return history

    def _play(
        self, launcher: LauncherHandle, scenario: Scenario, contract: Contract, manner: Manner
    ) -> History:
        link = Link(tempfile.mkdtemp(prefix="", dir=launcher.folder))
        for file in (link.events, link.output, link.stacks):
            Path(file).touch()
        with (
            contextlib.closing(Gates(link)) as gates,
            contextlib.closing(Watch(launcher, link, scenario, self._target.memory_cap)) as watch,
        ):
            conductor = Conductor(watch, gates, contract, manner)
            launcher.launch(link, scenario, profile=manner is Manner.PROFILED)
            with contextlib.suppress(PlayOver):
                conductor.conduct()
            watch.keep_output()
            watch.history.left_in_shared_memory = launcher.sweep()
        shutil.rmtree(link.folder, ignore_errors=True)
        return watch.history

    def close(self) -> None:
        launcher, self._launcher = self._launcher, None
        if launcher is not None:
            launcher.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()
