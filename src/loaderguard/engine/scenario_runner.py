"""Runs the selected scenarios under pytest and xdist, and hands back each result as it comes."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import pytest

from ..core.options import without_option_values
from ..files.baseline import Baseline
from ..files.own_regressions import Suite
from ..files.sweep_count import SweepCount
from ..findings import Result, Verdict
from ..plugin.target_run import TargetRun, observed_in, results_in, sweep_count_in
from ..regression import PACKAGE
from ..run.session import Session
from ..scenario import Scenario
from ..sweeps import SWEEPS
from ..targets.overrides import Overrides
from .embedded_pytest import count_selected, flags_for, run_pytest

Receiver = Callable[[Sequence[Result], SweepCount | None, int, Sequence[Result]], bool]
"""Takes what one scenario or sweep gave, how many there will be, and the results that have facts.

It says whether to go on.
"""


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
            return len(self._suite.scenarios) + len(SWEEPS)
        return count_selected(PACKAGE, [*self._selection, *flags_for(self._overrides)])

    def run(
        self, session: Session, baseline: Baseline, jobs: int, receive: Receiver, *, thorough: bool
    ) -> None:
        plugins = [_Results(self._suite, receive)]
        arguments = [*self._selection, *(["--loader-thorough"] if thorough else [])]
        run_pytest(PACKAGE, arguments, TargetRun(session, baseline, confirms=False), plugins, jobs)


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
        results, count = results_in(report), sweep_count_in(report)
        if report.failed and not (results or count):  # That is our bug, or a killed xdist worker.
            results = [self._inconclusive(report)]
        observed = observed_in(report)
        if (results or count) and not self._receive(results, count, self._total, observed):
            pytest.exit("the first bug has been found", pytest.ExitCode.OK)

    def _inconclusive(self, report: pytest.TestReport) -> Result:
        path, _, name = report.nodeid.partition(".py::")
        regression = path.rpartition("/")[2].removeprefix("test_")
        listed = self._suite.scenarios.get(without_option_values(f"{regression}/{name}"))
        if listed is None:  # It is a sweep, or one of its cases.
            regression, _, name = name.partition("/")
            listed, name = Scenario(name, []), name or "all"
        reason = f"the scenario could not be run:\n{report.longreprtext}"
        return Result(regression, replace(listed, name=name), Verdict.INCONCLUSIVE, reason=reason)
