"""Runs many scenarios in one process, each without its exit, and with its ranks in turn."""

from __future__ import annotations

import gc
import os

from ..protocol.folder import RunFolder
from ..scenario import Scenario
from . import notices
from .generators import seed_all
from .step_runner import StepRunner


class CaseRunner(StepRunner):
    def run(self) -> None:
        self._load()
        gc.freeze()  # A collection after each case then walks only what the cases have left.
        for number, case in enumerate(self._job["cases"]):
            self._start_afresh(Scenario.from_json(case))
            gc.collect()
            seed_all()  # No case inherits the state of the fork server, or an earlier case's seed.
            notices.REPORTED.clear()
            self._folder = RunFolder(self._folder.path, number)
            self._make_the_dataset()
            self._run_each(range(len(self._program)))
        os._exit(0)
