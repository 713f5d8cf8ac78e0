"""A campaign under pytest: each item is a search, and its news travels as pytest reports."""

import math
import tempfile
import textwrap
from collections.abc import Callable, Iterable
from typing import Any, Self

import pytest

from ..capabilities import Capabilities
from ..findings import Verdict
from ..plugin import VERDICT
from ..pytest_run import TargetRun, usage_errors_end_the_run
from ..reproductions import require_folder
from ..scenario import Scenario
from .campaign import Campaign
from .noticeboard import Noticeboard
from .search import Search, search_seed

_NAME = "loaderguard-campaign"
_NEWS = "loaderguard_news"
_FOUND = "The search found:"


class CampaignRun:
    """Registered as a plugin. `loaderguard fuzz` brings its own."""

    __name__ = _NAME

    def __init__(self, campaign: Campaign) -> None:
        self.campaign = campaign
        self._board: tempfile.TemporaryDirectory[str] | None = None

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        self._board = self._board or tempfile.TemporaryDirectory(prefix="loaderguard-")
        node.workerinput[_NAME] = self._board.name

    def pytest_configure(self, config: pytest.Config) -> None:
        self._plugins = config.pluginmanager

    def pytest_unconfigure(self) -> None:
        if self._board is not None:
            self._board.cleanup()

    @classmethod
    def of(cls, config: pytest.Config) -> Self:
        run: Self | None = config.pluginmanager.get_plugin(_NAME)
        if run is None:
            is_worker = hasattr(config, "workerinput")
            folder = None if is_worker else config.getoption("fuzz_out")
            if folder is not None:
                with usage_errors_end_the_run():
                    require_folder(folder)
            run = cls(
                Campaign(
                    TargetRun.of(config).guard,
                    config.getoption("fuzz_seed"),
                    folder,
                    TargetRun.of(config).baseline,
                )
            )
            config.pluginmanager.register(run, _NAME)
        return run

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if news := getattr(report, _NEWS, None):
            self.campaign.hear(news)
            if terminal := self._plugins.get_plugin("terminalreporter"):
                kept = terminal.stats.get("", [])  # it keeps every report, and a campaign is long
                kept[:] = [each for each in kept if not hasattr(each, _NEWS)]
        elif (
            report.failed and "test_campaign" in report.nodeid and _FOUND not in report.longreprtext
        ):
            self.campaign.broke_off(report.longreprtext)  # our own fault, or a lost node

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self.campaign.counts:
            terminalreporter.section("loaderguard campaign")
            for identity, failure in self.campaign.failures.items():
                terminalreporter.line(
                    f"{identity.name}\n{textwrap.indent(self.campaign.describe(failure), '  ')}\n"
                )
            terminalreporter.line(self.campaign.summary())


def search_in(
    request: pytest.FixtureRequest,
    number: int,
    scenarios: Callable[[Capabilities, int], Iterable[Scenario]],
) -> None:
    """Run the `number`-th search of this run as the body of a test, which fails on a failure."""
    config, item = request.config, request.node
    guard = TargetRun.of(config).guard
    seed = search_seed(config.getoption("fuzz_seed"), number)
    own = Campaign(guard, seed, None, TargetRun.of(config).baseline)

    def tell(news: dict[str, Any]) -> None:
        own.hear(news)
        report = pytest.TestReport(item.nodeid, item.location, {}, "passed", None, "teardown")
        report.when = "news"  # type: ignore[assignment]
        setattr(report, _NEWS, news)
        item.ihook.pytest_runtest_logreport(report=report)

    board = Noticeboard(getattr(config, "workerinput", {}).get(_NAME))
    search = Search(guard, seed, config.getoption("fuzz_seconds") or math.inf, tell, board)
    search.run(scenarios(guard.capabilities, seed))
    item.stash[VERDICT] = own.verdict
    if own.verdict is Verdict.FAIL:
        pytest.fail("\n\n".join([_FOUND, *map(own.describe, own.failures.values())]), pytrace=False)
    if own.verdict is Verdict.INCONCLUSIVE:
        pytest.skip(f"inconclusive: {own.summary()}")
    if own.verdict is Verdict.UNSUPPORTED:
        pytest.skip("unsupported: the target can express none of these scenarios")
