"""Runs the selected scenarios under pytest and xdist, and hands back each result as it comes."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import pytest

from ..core.options import without_option_values
from ..files.own_regressions import Suite
from ..findings import Result, Verdict
from ..plugin.target_run import TargetRun, result_in
from ..regression import PACKAGE
from ..run.session import Session
from ..targets.overrides import Overrides
from .embedded_pytest import count_selected, flags_for, run_pytest

Receiver = Callable[[Result, int], None]
"""Takes a result, and the number of results that there will be."""


class ScenarioRunner:
    def __init__(self, suite: Suite, keywords: str | None, overrides: Overrides) -> None:
        self._suite = suite
        self._keywords = keywords
        self._overrides = overrides
        own = (f"--loader-regressions={path}" for path in suite.paths)
        self._selection = [f"-k={keywords or ''}", *own]

    def count(self) -> int:
        """How many scenarios are selected. No target is loaded for this."""
        if not self._keywords:
            return len(self._suite.scenarios)
        return count_selected(PACKAGE, [*self._selection, *flags_for(self._overrides)])

    def run(self, session: Session, jobs: int, receive: Receiver) -> None:
        plugins = [_Results(self._suite, receive)]
        run_pytest(PACKAGE, self._selection, TargetRun(session, confirms=False), plugins, jobs)


class _Results:
    """A pytest plugin."""

    def __init__(self, suite: Suite, receive: Receiver) -> None:
        self._suite = suite
        self._receive = receive
        self._total = 0

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._total = len(session.items)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self._total = len(ids)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if result := result_in(report):
            self._receive(result, self._total)
        elif report.failed:  # That is our own bug, or a killed xdist worker.
            self._receive(self._inconclusive(report), self._total)

    def _inconclusive(self, report: pytest.TestReport) -> Result:
        module, _, name = report.nodeid.rpartition("/")[2].partition(".py::")
        regression = module.removeprefix("test_")
        listed = self._suite.scenarios[without_option_values(f"{regression}/{name}")]
        reason = f"the scenario could not be run:\n{report.longreprtext}"
        return Result(regression, replace(listed, name=name), Verdict.INCONCLUSIVE, reason=reason)
