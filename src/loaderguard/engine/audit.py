"""`audit`: runs a user's own loader with and without workers, and compares the two."""

from ..audit.auditor import Auditor
from ..audit.checks import summary_of
from ..audit.plays import Limits, Plays
from ..files.report import Report
from ..judge.status import Status
from ..run.job_report import report_on_job
from ..targets import Target
from . import events
from .command import Command
from .report_files import ReportFiles


class Audit(Command):
    def __init__(
        self, target: Target, limits: Limits, reports: ReportFiles, emit: events.Listener
    ) -> None:
        super().__init__(target.name, reports, emit)

        def show(spent: float, text: str) -> None:
            emit(events.Progress(spent, limits.seconds, text))

        plays = Plays(target, limits, show)
        self._cleanup.callback(plays.close)
        self._auditor = Auditor(plays)

    def _execute(self) -> Report:
        self._auditor.run()
        return self._report_so_far()

    def _report_so_far(self) -> Report:
        self._auditor.skip_the_rest("the audit ended first")
        checks = list(self._auditor.checks.values())
        return report_on_job(
            self._target_name,
            (finding for check in checks for finding in check.findings),
            [f"{check.topic}: {doubt}" for check in checks for doubt in check.doubts],
            {"summary": summary_of(checks), "checks": [check.to_json() for check in checks]},
            self._auditor.versions,
        )

    def _status_of(self, report: Report) -> Status:
        if report.bugs:
            return Status.FINDINGS
        return Status.CLEAN if self._auditor.is_conclusive else Status.INCONCLUSIVE
