"""Search orderings of iterate, break, reset and shutdown for unknown bugs."""

import argparse
import random
from pathlib import Path

from ..engine import events
from ..engine.fuzz import Fuzz, FuzzSettings
from ..engine.report_files import RENDERERS
from ..files.report import Report
from ..findings import Verdict
from ..fuzzing.campaign import summary_of
from ..triage.bug_folder import require_folder
from .arguments import (
    add_baseline_arguments,
    add_report_arguments,
    add_run_arguments,
    add_target_arguments,
    add_verbose_argument,
    apply_settings,
    output_path,
    positive,
    report_files_from,
    report_paths,
    settings_from,
)
from .console import print_bugs, print_failure, print_heading
from .printer import Printer

DEFAULT_FOLDER = Path("findings")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_target_arguments(parser)
    parser.add_argument(
        "--seconds",
        metavar="S",
        type=positive(float),
        help="how long to search (default: 60)",
    )
    parser.add_argument(
        "--overtime",
        metavar="S",
        type=positive(float),
        help="how much longer to shrink and confirm (default: 12%% of --seconds, and at least 7)",
    )
    parser.add_argument(
        "--seed", metavar="N", type=int, help="default: a new one, which is printed"
    )
    parser.add_argument(
        "--out",
        metavar="DIR",
        type=output_path,
        default=DEFAULT_FOLDER,
        help=f"write each bug's files into DIR/bugs (default: {DEFAULT_FOLDER})",
    )
    parser.add_argument(
        "--corpus",
        metavar="DIR",
        type=output_path,
        help="start from the scenarios here, and add those that reach new code",
    )
    add_report_arguments(parser)
    add_verbose_argument(parser)
    add_baseline_arguments(parser)
    add_run_arguments(parser, "searches")
    parser.add_argument(
        "--tx",
        metavar="SPEC",
        action="append",
        default=[],
        help="search on this pytest-xdist node instead, such as ssh=host; repeatable",
    )


def run(arguments: argparse.Namespace) -> int:
    # The report files in the settings are those of `check`, and must not be overwritten.
    apply_settings(arguments, leaving_out=tuple(RENDERERS))
    settings = FuzzSettings(
        **settings_from(arguments),
        seconds=arguments.seconds or FuzzSettings.seconds,
        shrink_seconds=arguments.overtime,
        seed=random.randrange(1_000_000) if arguments.seed is None else arguments.seed,
        corpus=arguments.corpus,
        nodes=arguments.tx,
    )
    if any(path.parent == arguments.out for path in report_paths(arguments).values()):
        require_folder(arguments.out, "--out")
        arguments.out.mkdir(parents=True, exist_ok=True)
    reports = report_files_from(arguments, settings.target)
    return Fuzz(settings, reports, _FuzzPrinter(settings, arguments.verbose)).run()


class _FuzzPrinter(Printer):
    def __init__(self, settings: FuzzSettings, verbose: bool) -> None:
        super().__init__()
        self._settings = settings
        self._verbose = verbose

    def _print_heading(self, event: events.Started) -> None:
        budget = f"for {self._settings.seconds:g} s, with seed {self._settings.seed}"
        print_heading(self._out, f"Fuzzing {{}} {budget}", event)

    def _print_failure(self, event: events.FailureSeen) -> None:
        name = event.result.scenario.name
        self._out.print(f"{self._seconds:4.0f} s  found {name}: {event.finding.message}")

    def _print_summary(self, report: Report) -> None:
        for entry in report.with_verdict(Verdict.FAIL) if self._verbose else []:
            print_failure(self._out, entry.result, None)
        print_bugs(self._out, report.bugs, verbose=self._verbose)
        for entry in report.with_verdict(Verdict.INCONCLUSIVE):
            self._out.print(f"\nInconclusive: {entry.result.id}: {entry.result.reason}")
        self._out.print(f"\n{summary_of(report)}")
