"""`fuzz`: runs a campaign, with one search in each xdist worker."""

import contextlib
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import UsageError
from ..files.report import Report
from ..fuzzing.campaign import Campaign
from ..fuzzing.corpus import Corpus
from ..plugin.campaign_run import CampaignRun
from ..plugin.target_run import TargetRun
from ..triage.bug_folder import BugFolder
from . import events, interruption
from .baselines import load_baseline, update_baseline
from .command import Command
from .embedded_pytest import run_pytest
from .report_files import ReportFiles
from .settings import Settings

_SEARCHES = "loaderguard.property_tests.test_campaign"


@dataclass(frozen=True)
class FuzzSettings(Settings):
    seconds: float = 60.0
    shrink_seconds: float | None = None
    seed: int = 0
    corpus: Path | None = None
    nodes: Sequence[str] = ()
    """The xdist specifications of --tx."""


class Fuzz(Command):
    def __init__(self, settings: FuzzSettings, reports: ReportFiles, emit: events.Listener) -> None:
        super().__init__(settings.target.name, reports, emit)
        self._settings = settings
        baseline = load_baseline(settings)
        self._baseline = baseline.by_bug if settings.update_baseline else baseline
        # An update makes each new bug a known one, which must not cost it its files.
        with_known = settings.update_baseline
        self._folder = BugFolder(settings.out, with_known=with_known) if settings.out else None
        if settings.corpus:
            Corpus(settings.target, settings.corpus)  # This refuses a bad folder or file.
        self._started = time.monotonic()
        self._announced: set[str] = set()
        self._campaign: Campaign | None = None

    def _execute(self) -> Report:
        settings = self._settings
        session = self._cleanup.enter_context(settings.open_session())
        self._campaign = campaign = Campaign(session, settings.seed, self._folder, self._baseline)
        self._emit(events.Started(session.target, session.capabilities))
        run_pytest(
            _SEARCHES,
            self._options(),
            TargetRun(session, self._baseline),
            [CampaignRun(campaign, lambda: self._tell_the_news(campaign))],
            settings.most_jobs,
            settings.nodes,
        )
        interruption.begin_saving()
        if settings.baseline and settings.update_baseline and campaign.scenario_count:
            campaign.baseline = update_baseline(
                settings.baseline, session, campaign.bugs, self._emit
            )
        return campaign.report()

    def _options(self) -> list[str]:
        settings = self._settings
        # The preflight is part of the budget, but a slow one must not take all of it.
        seconds = max(settings.seconds - (time.monotonic() - self._started), settings.seconds / 2)
        # An entry of a baseline is only as general as its bug was shown to be.
        shrink_seconds = settings.shrink_seconds or (math.inf if settings.update_baseline else None)
        options = [f"--fuzz-seconds={seconds}", f"--fuzz-seed={settings.seed}"]
        options += [f"--fuzz-overtime={shrink_seconds}"] if shrink_seconds else []
        options += [f"--fuzz-corpus={settings.corpus}"] if settings.corpus else []
        return options

    def _tell_the_news(self, campaign: Campaign) -> None:
        new = [
            failure
            for name, failure in campaign.failures.items()
            if name not in self._announced and not campaign.baseline.match_for(failure.occurrence)
        ]
        if new:
            self._reports.write_draft(campaign.report(writes=False), campaign.status)
        for failure in new:
            self._announced.add(failure.name)
            self._emit(events.FailureSeen(failure.result, failure.occurrence.finding))
        elapsed, seconds = time.monotonic() - self._started, self._settings.seconds
        text = f"{elapsed:.0f} of {seconds:g} s, {campaign.scenario_count} scenarios, "
        text += f"{len(campaign.failures)} distinct failure(s)"
        self._emit(events.Progress(elapsed, seconds, text))

    def _report_so_far(self) -> Report | None:
        if self._campaign is None:
            return None
        with contextlib.suppress(UsageError):  # The folder may be what has ended the run.
            return self._campaign.report()
        return self._campaign.report(writes=False)

    def _status_of(self, report: Report) -> int:
        assert self._campaign is not None
        return self._campaign.status
