"""Search orderings of iterate, break, reset and shutdown for unknown bugs."""

import argparse
import contextlib
import math
import random
import time

from rich.console import Console

from ..core.errors import UsageError
from ..files.report import Report
from ..findings import Verdict
from ..fuzzing.campaign import DEFAULT_FOLDER, Campaign
from ..fuzzing.corpus import Corpus
from ..judge.features import remarks_on
from ..judge.status import Status
from ..plugin.campaign_run import CampaignRun
from ..plugin.target_run import TargetRun
from ..render.text import escape
from ..triage.reproductions import require_folder
from . import interruption
from .arguments import (
    add_play_arguments,
    add_target_arguments,
    add_verbose_argument,
    apply_settings,
    guard_from,
    jobs_from,
    positive,
    report_files_from,
    target_from,
)
from .baselines import add_baseline_arguments, baseline_from, update_baseline
from .console import Progress, console, heading, print_bugs, print_failure, print_remarks
from .embedded_pytest import run_pytest
from .report_files import RENDERERS, add_report_arguments, output_path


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
        help=f"for scenario files and scripts (default: {DEFAULT_FOLDER})",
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
    add_play_arguments(parser, "searches")
    parser.add_argument(
        "--tx",
        metavar="SPEC",
        action="append",
        default=[],
        help="search on this pytest-xdist node instead, such as ssh=host; repeatable",
    )


def run(arguments: argparse.Namespace) -> Status:
    # The report files in the settings are those of `check`, and must not be overwritten.
    apply_settings(arguments, leaving_out=tuple(RENDERERS))
    arguments.seconds = arguments.seconds or 60.0
    target = target_from(arguments)
    baseline = baseline_from(arguments, target)
    require_folder(arguments.out)
    if arguments.corpus:
        require_folder(arguments.corpus, "--corpus")
        Corpus(target, arguments.corpus)  # A damaged file is refused before anything is loaded.
    if any(path and path.parent == arguments.out for path in map(vars(arguments).get, RENDERERS)):
        arguments.out.mkdir(parents=True, exist_ok=True)
    reports = report_files_from(arguments, target)
    seed = random.randrange(1_000_000) if arguments.seed is None else arguments.seed
    out, started = console(), time.monotonic()
    with guard_from(arguments, target) as guard:
        target, capabilities = guard.target, guard.capabilities
        title = heading(target, capabilities)
        out.print(f"Fuzzing {title} for {arguments.seconds:g} s, with seed {seed}")
        print_remarks(out, remarks_on(target.like, capabilities.lost, (), capabilities.hints))
        if arguments.update_baseline:
            baseline = baseline.by_bug
        campaign = Campaign(guard, seed, arguments.out, baseline)
        # The preflight is part of the budget, but a slow one must not take all of it.
        seconds = max(arguments.seconds - (time.monotonic() - started), arguments.seconds / 2)
        options = [f"--fuzz-seconds={seconds}", f"--fuzz-seed={seed}"]
        # An entry of a baseline is only as general as its bug was shown to be.
        overtime = arguments.overtime or (math.inf if arguments.update_baseline else None)
        options += [f"--fuzz-overtime={overtime}"] if overtime else []
        options += [f"--fuzz-corpus={arguments.corpus}"] if arguments.corpus else []

        def show(report: Report) -> None:
            _summarise(out, campaign, report, verbose=arguments.verbose)

        with reports.saving(lambda: _report_so_far(campaign), show):
            with Progress(out) as progress:
                live = _LiveOutput(out, progress, campaign, arguments.seconds, started)

                def on_message() -> None:
                    if live.refresh():
                        reports.write_draft(campaign.report(writes=False), campaign.status)

                run_pytest(
                    "loaderguard.property_tests.test_campaign",
                    options,
                    TargetRun(guard, baseline),
                    [CampaignRun(campaign, on_message)],
                    jobs_from(arguments),
                    arguments.tx,
                )
            interruption.begin_saving()
            if arguments.update_baseline and campaign.played:
                campaign.baseline = update_baseline(out, arguments.baseline, guard, campaign.causes)
            report = campaign.report()
        reports.conclude(report, campaign.status, show)
    return campaign.status


def _report_so_far(campaign: Campaign) -> Report:
    with contextlib.suppress(UsageError):  # The folder may be what has ended the run.
        return campaign.report()
    return campaign.report(writes=False)


class _LiveOutput:
    def __init__(
        self, out: Console, progress: Progress, campaign: Campaign, seconds: float, started: float
    ) -> None:
        self._out = out
        self._progress = progress
        self._campaign = campaign
        self._seconds = seconds
        self._started = started
        self._announced: set[str] = set()

    def refresh(self) -> bool:
        """Returns whether there is a new failure."""
        campaign, elapsed = self._campaign, time.monotonic() - self._started
        announced = len(self._announced)
        for name, failure in campaign.failures.items():
            if name not in self._announced and not campaign.baseline.excuse_for(failure.occurrence):
                self._announced.add(name)
                message = failure.result.findings[0].message
                self._out.print(escape(f"{elapsed:4.0f} s  found {name}: {message}"))
        text = f"{elapsed:.0f} of {self._seconds:g} s, {campaign.played} scenarios, "
        text += f"{len(campaign.failures)} distinct failure(s)"
        self._progress.update(elapsed, self._seconds, text)
        return len(self._announced) > announced


def _summarise(out: Console, campaign: Campaign, report: Report, *, verbose: bool) -> None:
    for entry in report.with_verdict(Verdict.FAIL) if verbose else []:
        print_failure(out, entry.result, None)
    print_bugs(out, report.bugs)
    for entry in report.with_verdict(Verdict.INCONCLUSIVE):
        out.print(escape(f"\nInconclusive: {entry.result.id}: {entry.result.reason}"))
    out.print(f"\n{campaign.summary()}")
