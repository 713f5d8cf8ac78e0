"""How `check`, `fuzz`, `replay` and `audit` end: with their reports, whatever cuts them short."""

import abc
import contextlib

from ..core.errors import UsageError
from ..files.report import Report
from . import interruption
from .events import Finished, Listener, ReportKept
from .report_files import ReportFiles, cut_short, empty_report, status_after


class Command(abc.ABC):
    def __init__(self, target_name: str, reports: ReportFiles, emit: Listener) -> None:
        """A subclass refuses bad settings in its constructor, before there is any event."""
        self._target_name = target_name
        self._reports = reports
        self._emit = emit
        self._cleanup = contextlib.ExitStack()

    @abc.abstractmethod
    def _execute(self) -> Report:
        """Do the work. Whatever it opens goes into `_cleanup`."""

    @abc.abstractmethod
    def _report_so_far(self) -> Report | None:
        """Must work at any point of `_execute`, and wait for nothing."""

    def _status_of(self, report: Report) -> int:
        return report.status

    def run(self) -> int:
        """Returns the exit status. An error or an interruption is raised after `Finished`."""
        # The reports are written before anything is closed, as a kill may follow an interruption.
        with self._cleanup:
            try:
                report = self._execute()
                interruption.begin_saving()
            except (Exception, KeyboardInterrupt) as error:
                interruption.begin_saving()
                self._end_early(error)
                raise
            status = self._status_of(report)
            self._finish(Finished(report, status))
        return status

    def _end_early(self, error: BaseException) -> None:
        report = None
        try:
            report = self._report_so_far()
        finally:
            report = cut_short(report or empty_report(self._target_name), error)
            last = Finished(report, status_after(error), error)
            if report.checked_nothing and not isinstance(error, KeyboardInterrupt):
                ReportFiles.write_early_end(self._reports.paths, self._target_name, error)
                self._emit(last)
            else:
                self._finish(last)

    def _finish(self, last: Finished) -> None:
        try:
            for path in self._reports.finish(last.report, last.status):
                self._emit(ReportKept(path))
        except UsageError as error:
            last = Finished(last.report, status_after(error), error)
            raise
        finally:
            self._emit(last)
