"""`replay`: runs one saved scenario, each time in a new interpreter."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..files.baseline import Baseline
from ..files.bug import Bug
from ..files.report import Entry, Report
from ..findings import Result
from ..run.session import Session
from ..scenario import Scenario
from ..targets import Target
from ..triage.reporting import report_of
from ..triage.triage import Triage
from . import events
from .command import Command
from .report_files import ReportFiles


@dataclass(frozen=True)
class ReplaySettings:
    target: Target
    scenario: Scenario
    times: int = 1
    wall_clock: bool = False


class Replay(Command):
    def __init__(
        self, settings: ReplaySettings, reports: ReportFiles, emit: events.Listener
    ) -> None:
        super().__init__(settings.target.name, reports, emit)
        self._settings = settings
        self._results: list[Result] = []

    def _execute(self) -> Report:
        settings, opened = self._settings, self._cleanup.enter_context
        session = opened(Session(settings.target, fresh=True, wall_clock=settings.wall_clock))
        # The scenario is the user's own choice, so triage gets no time to shrink it.
        triage = opened(Triage(session, 1, scripts=self._reports.shows_scripts))
        self._session, self._triage = session, triage
        confirmations = triage.investigator.confirmations
        self._emit(events.Started(session.target, session.capabilities))
        for count in range(1, settings.times + 1):
            self._results.append(session.judge(settings.scenario, "replay"))
            confirmations.begin(self._results[-1])
            self._emit(events.Progress(count, settings.times, f"{count} of {settings.times}"))
        if draft := self._report_so_far():
            self._reports.write_draft(draft, draft.status)
        self._results = confirmations.settle(self._results)
        return self._report(triage.bugs(self._results, Baseline()))

    def _report_so_far(self) -> Report | None:
        if not self._results:
            return None
        return self._report(self._triage.bugs_so_far(self._results, Baseline()))

    def _report(self, bugs: Sequence[Bug]) -> Report:
        return report_of(self._session, map(Entry, self._results), bugs)
