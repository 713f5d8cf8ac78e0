"""Follows a subject that runs many scenarios, and gives each a history of its own."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from .. import steps
from ..judge.history import History
from ..observe.clock import Clock
from ..observe.idle import IdlePeriod
from ..protocol import events
from ..protocol.folder import RunFolder
from ..scenario import Scenario
from .event_reader import EventReader, RunOver
from .reaper import ReaperHandle


def can_share_a_process(scenario: Scenario) -> bool:
    """It cannot if it needs the supervisor, an exit, or processes beside the loader's own."""
    changes_the_process = (steps.Exit, steps.Compute, steps.Crowd)
    apart = (steps.SupervisorStep, steps.Fork, steps.ResumeElsewhere, *changes_the_process)
    has_such_a_step = any(isinstance(step, apart) for step in scenario.steps)
    # A preset may make the ranks depend on each other, and cases run theirs in turn.
    needs_a_group = scenario.separate_ranks or (scenario.options.preset and scenario.ranks)
    return not (has_such_a_step or scenario.leak_check or needs_a_group)


class CaseReader(EventReader):
    def __init__(
        self,
        reaper: ReaperHandle,
        clock: Clock,
        folder: RunFolder,
        history: History,
        memory_cap: int,
        cases: Sequence[Scenario],
        stop_at: float,
    ) -> None:
        """`history` is for the first of the cases. None is begun once the time is `stop_at`."""
        super().__init__(reaper, clock, folder, history, memory_cap)
        self.histories: list[History] = []
        """A history ends as its exit begins. Only the last one may have ended before that."""
        self._cases, self._stop_at = cases, stop_at
        self._case = 0
        self._is_late = False
        self._least_pause = 0.02  # No case waits for the supervisor, and each look costs CPU.

    def tick(self) -> IdlePeriod | None:
        idle = super().tick()
        if len(self.histories) == len(self._cases) or self._is_late:
            raise RunOver
        return idle

    def finish(self) -> None:
        status = self.history.status
        self.history.status = None
        self._read_events()
        if len(self.histories) == self._case and not self._is_late:
            self.history.status = status
            super().finish()
            self.histories.append(self.history)

    def _take(self, data: dict[str, Any]) -> None:
        case = data.get("of_case", self._case)
        if case > self._case:
            self._begin(case, data.get("output_offset", self._output_start))
        if case < self._case or len(self.histories) > case:
            return  # It is from a thread or a worker that has outlived its case.
        super()._take(data)
        began = self.history.events[-1]
        if isinstance(began, events.StepBegan) and began.number == len(self.history.program) - 1:
            done = replace(self.history, events=list(self.history.events))
            self._complete(done, began.output_offset)
            self.histories.append(done)

    def _begin(self, case: int, output_offset: int) -> None:
        loading = [event for event in self.history.events if event.step == events.LOADING]
        self.history = replace(self.history, scenario=self._cases[case], events=loading)
        self._case, self._output_start, self._started = case, output_offset, time.monotonic()
        self._is_late = self._started > self._stop_at
        self.readers.clear()
