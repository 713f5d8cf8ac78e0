"""Run the regressions against a target."""

import argparse
from pathlib import Path

from ..core.errors import UsageError
from ..core.severity import Severity
from ..engine import events
from ..engine.check import Check, CheckSettings
from ..files.baseline_entry import UNEXPLAINED
from ..files.bug import Bug
from ..files.report import Report
from .arguments import (
    add_baseline_arguments,
    add_report_arguments,
    add_run_arguments,
    add_target_arguments,
    add_verbose_argument,
    apply_settings,
    not_negative,
    output_path,
    report_files_from,
    settings_from,
)
from .console import print_heading, print_remarks, print_report
from .printer import Printer


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_target_arguments(parser)
    parser.add_argument(
        "-k", metavar="EXPR", help="only scenarios whose name or family matches, as in pytest"
    )
    parser.add_argument(
        "--regressions",
        metavar="PATH",
        type=Path,
        action="append",
        help="also run your own: a module, a saved scenario or a folder of them; repeatable",
    )
    parser.add_argument(
        "--thorough", action="store_true", help="run every case of each sweep, with workers too"
    )
    parser.add_argument(
        "-x", "--exitfirst", action="store_true", help="stop at the first bug that is not known"
    )
    parser.add_argument(
        "--fail-on",
        choices=[level.value for level in Severity],
        help="the least severity of a bug that fails the run (default: low)",
    )
    parser.add_argument(
        "--shrink-seconds",
        metavar="S",
        type=not_negative,
        help="the most time for shrinking; with 0, only what sets each bug off is found "
        "(default: half that of the scenarios)",
    )
    add_report_arguments(parser)
    parser.add_argument(
        "--out",
        metavar="DIR",
        type=output_path,
        help="write each bug's scenario file, script and report into DIR/bugs",
    )
    add_verbose_argument(parser)
    add_baseline_arguments(parser)
    parser.add_argument(
        "--no-baseline", action="store_true", help="use none, and so report known bugs in full"
    )
    parser.add_argument(
        "--strict-baseline",
        action=argparse.BooleanOptionalAction,
        help="also fail if one of its bugs has gone, or can no longer be checked",
    )
    add_run_arguments(parser, "scenarios")


def run(arguments: argparse.Namespace) -> int:
    apply_settings(arguments)
    if arguments.no_baseline:
        if arguments.update_baseline:
            raise UsageError("--no-baseline cannot go with --update-baseline")
        arguments.baseline = None
    settings = CheckSettings(
        **settings_from(arguments),
        keywords=arguments.k,
        regressions=arguments.regressions or (),
        strict_baseline=bool(arguments.strict_baseline),
        thorough=arguments.thorough,
        explains_known=bool(arguments.verbose or arguments.out),
        fail_on=Severity(arguments.fail_on or Severity.LOW),
        exit_first=arguments.exitfirst,
        shrink_seconds=arguments.shrink_seconds,
    )
    reports = report_files_from(arguments, settings.target)
    return Check(settings, reports, _CheckPrinter(arguments.verbose, settings)).run()


class _CheckPrinter(Printer):
    def __init__(self, verbose: bool, settings: CheckSettings) -> None:
        super().__init__()
        self._verbose = verbose
        self._settings = settings

    def _print_heading(self, event: events.Started) -> None:
        print_heading(self._out, "Checking {}", event)

    def _print_summary(self, report: Report) -> None:
        if report.results or report.sweeps:
            stale = report.extra["stale_baseline"]
            print_remarks(self._out, (f"In the baseline: {remark}" for remark in stale))
            known = [bug.id for bug in report.bugs if self._is_shown_in_full(bug)]
            print_report(
                self._out, report, verbose=self._verbose, seconds=self._seconds, in_full=known
            )

    def _is_shown_in_full(self, bug: Bug) -> bool:
        """Whoever records a bug has to read it, to give its reason."""
        is_unexplained = (bug.known or "").startswith(UNEXPLAINED)
        return self._settings.explains_known or (self._settings.update_baseline and is_unexplained)
