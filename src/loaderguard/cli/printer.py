"""Prints a command's events. Each command adds its heading and its closing summary."""

import abc
import time

from rich import progress

from ..core.severity import Severity
from ..engine import events
from ..files.report import Report
from ..judge.features import in_words
from .console import console, print_bug

_LINE_EVERY_SECONDS = 5.0


class Printer(abc.ABC):
    def __init__(self) -> None:
        self._out = console()
        self._started = self._last_progress_line = time.monotonic()
        self._bar = progress.Progress(
            progress.BarColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.description}", markup=False),
            console=self._out,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._task = self._bar.add_task("starting", total=None)

    @property
    def _seconds(self) -> float:
        return time.monotonic() - self._started

    def _print_heading(self, event: events.Started) -> None:  # noqa: B027 - most have one
        pass

    def _print_failure(self, event: events.FailureSeen) -> None:
        self._out.print(f"FAIL {event.result.id}: {event.finding.kind}", style="red")

    @abc.abstractmethod
    def _print_summary(self, report: Report) -> None: ...

    def __call__(self, event: events.Event) -> None:
        if self._out.is_terminal and not isinstance(event, events.Progress | events.FailureSeen):
            self._bar.stop()
        match event:
            case events.Started():
                self._print_heading(event)
            case events.Progress():
                self._print_progress(event)
            case events.FailureSeen():
                self._print_failure(event)
            case events.Finished(report, _, error) if not (error and report.checked_nothing):
                self._print_summary(report)
            case _:
                self._print_news(event)

    def _print_news(self, event: events.Event) -> None:
        match event:
            case events.Remark(text):
                self._out.print(text)
            case events.BugConfirmed(bug) if bug.severity is not Severity.LOW:
                print_bug(self._out, "CONFIRMED", bug)
                self._out.print()
            case events.Shrinking(scripts):
                self._out.print(f"Shrinking each bug{', and trying its script' if scripts else ''}")
            case events.Confirming(bugs):
                self._out.print(f"Confirming {bugs} bug(s) on the wall clock")
            case events.NotConfirmed(result):
                now = "fails in another way" if result.findings else f"is {result.verdict}"
                self._out.print(f"NOT CONFIRMED {result.id}: on a second run, it {now}")
            case events.BaselineUpdated():
                self._print_update(event)
            case events.ReportKept(path):
                console(stderr=True).print(f"loaderguard: nothing was checked, so {path} is kept")

    def _print_progress(self, event: events.Progress) -> None:
        """A terminal gets a live bar, and anything else a line every few seconds."""
        if self._out.is_terminal:
            self._bar.update(
                self._task, completed=event.done, total=event.total, description=event.text
            )
            self._bar.start()
        elif time.monotonic() - self._last_progress_line >= _LINE_EVERY_SECONDS:
            self._last_progress_line = time.monotonic()
            self._out.print(f"... {event.text}")

    def _print_update(self, event: events.BaselineUpdated) -> None:
        say = self._out.print
        migrated = f", {event.migrated} of format 1 migrated" if event.migrated else ""
        advice = ". Give each new one its reason." if event.added else ""
        say(f"{event.path}: {event.added} added, {event.removed} removed{migrated}{advice}")
        for entry in event.gone:
            say(f"  removed {entry.name}: {entry.title or entry}")
            say(f"    its reason was: {' '.join(entry.reason.split())}")
        for feature in event.removed_features:
            say(f"  removed the feature {in_words(feature)}")
        for entry, flags in event.kept:
            say(f"  kept {entry.name}: it was found with {' '.join(flags) or 'no flags'}")
        if (flags_of_features := event.features_kept_for) is not None:
            say(f"  kept the features: they are for {' '.join(flags_of_features) or 'no flags'}")
