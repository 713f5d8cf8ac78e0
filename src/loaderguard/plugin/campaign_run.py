"""A campaign under pytest. Each item is a search, with its own channel to the controller."""

import math
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterable
from typing import Any, Self

import pytest

from ..findings import Verdict
from ..fuzzing.campaign import Campaign, summary_of
from ..fuzzing.corpus import Corpus
from ..fuzzing.messages import Broke, Message, Send, decode, encode
from ..fuzzing.search import Search, search_seed
from ..fuzzing.shared_failures import SharedFailures
from ..judge.capabilities import Capabilities
from ..render.bugs import with_title
from ..scenario import Scenario
from ..sweeps.preemptions import Preemptions, scenes_for
from ..triage.bug_folder import BugFolder
from .options import option
from .target_run import TargetRun, usage_errors_end_the_run
from .verdicts import VERDICT, verdict_in

_NAME = "loaderguard-campaign"
_CHANNEL, _SHARED_FOLDER = f"{_NAME}-channel", f"{_NAME}-folder"


class CampaignRun:
    """A plugin in the controlling process. `loaderguard fuzz` brings its own."""

    __name__ = _NAME

    def __init__(self, campaign: Campaign, on_message: Callable[[], None] | None = None) -> None:
        """Whoever follows the messages also makes the report at the end."""
        self.campaign = campaign
        self._on_message = on_message
        self._shared_folder: tempfile.TemporaryDirectory[str] | None = None
        self._lock = threading.Lock()
        """execnet receives from each worker on a thread of its own."""

    @classmethod
    def of(cls, config: pytest.Config) -> Self:
        run: Self | None = config.pluginmanager.get_plugin(_NAME)
        if run is None:
            out = option(config, "--fuzz-out")
            with usage_errors_end_the_run():
                folder = out and BugFolder(out)
            target = TargetRun.of(config)
            run = cls(
                Campaign(
                    target.session, option(config, "--fuzz-seed") or 0, folder, target.baseline
                )
            )
            config.pluginmanager.register(run, _NAME)
        return run

    def receive(self, message: Message) -> None:
        with self._lock:
            self.campaign.receive(message)
            if self._on_message:
                self._on_message()

    def _receive_from_worker(self, data: dict[str, Any]) -> None:
        try:
            self.receive(decode(data))
        except Exception:  # execnet would drop the error, and the worker's later messages too.
            self._abort(traceback.format_exc())

    def _abort(self, cause: str) -> None:
        with self._lock:
            self.campaign.receive(Broke(f"A search broke off:\n{cause}"))

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        folder = self._shared_folder or tempfile.TemporaryDirectory(prefix="loaderguard-")
        channel = node.gateway.newchannel()
        channel.setcallback(self._receive_from_worker)
        node.workerinput.update({_CHANNEL: channel, _SHARED_FOLDER: folder.name})
        self._shared_folder = folder

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # A search that fails with no verdict has met our own bug, or its node was lost.
        if report.failed and "::test_search[" in report.nodeid and not verdict_in(report):
            self._abort(report.longreprtext)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self.campaign.counts and self._on_message is None:
            terminalreporter.section("loaderguard campaign")
            report = self.campaign.report()
            for bug in report.bugs:
                terminalreporter.line(f"{with_title(bug)}\n")
            terminalreporter.line(summary_of(report))

    def pytest_unconfigure(self) -> None:
        if self._shared_folder is not None:
            self._shared_folder.cleanup()


def search_in(
    request: pytest.FixtureRequest,
    number: int,
    scenarios: Callable[[Capabilities, int], Iterable[Scenario]],
    searches: int = 0,
) -> None:
    """Run the `number`-th search of this run as the body of a test, which fails on a failure.

    The `searches` of a campaign share the sweep of preemptions.
    """
    config, run = request.config, TargetRun.of(request.config)
    seed = search_seed(option(config, "--fuzz-seed") or 0, number)
    own, to_campaign = Campaign(run.session, seed, None, run.baseline), _sender(config)

    def send(message: Message) -> None:
        own.receive(message)
        to_campaign(message)

    shared = SharedFailures(getattr(config, "workerinput", {}).get(_SHARED_FOLDER))
    seconds = option(config, "--fuzz-seconds") or math.inf
    folder = option(config, "--fuzz-corpus")
    with usage_errors_end_the_run():
        corpus = Corpus(run.session.target, folder) if folder else None
    shrink_seconds = option(config, "--fuzz-overtime")
    search = Search(run.session, seed, seconds, send, shared, run.baseline, corpus, shrink_seconds)
    capabilities = run.session.capabilities
    scenes = scenes_for(capabilities, run.session.target.overrides) if searches else []
    search.run(scenarios(capabilities, seed), Preemptions(scenes, seed, number, searches))
    request.node.stash[VERDICT] = own.verdict
    if own.verdict is Verdict.FAIL:
        described = map(with_title, own.report().new_bugs)
        pytest.fail("\n\n".join(["The search found:", *described]), pytrace=False)
    if own.verdict is Verdict.INCONCLUSIVE:
        pytest.skip(f"inconclusive: {summary_of(own.report())}")
    if own.verdict is Verdict.UNSUPPORTED:
        pytest.skip("unsupported: the target can express none of these scenarios")


def _sender(config: pytest.Config) -> Send:
    if (channel := getattr(config, "workerinput", {}).get(_CHANNEL)) is not None:
        return lambda message: channel.send(encode(message))
    run: CampaignRun | None = config.pluginmanager.get_plugin(_NAME)
    return run.receive if run else lambda message: None
