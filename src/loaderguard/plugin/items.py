"""Scenarios as pytest items."""

import contextlib
import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from ..core.errors import TargetError, UsageError
from ..core.options import without_option_values
from ..core.severity import Severity
from ..files import scenario_file
from ..files.own_regressions import Suite
from ..findings import Result, Verdict
from ..regression import Family, Regression, catalogue
from ..render.bugs import with_title
from ..render.text import escape, explain
from ..run.order import priority
from ..run.session import Session
from ..scenario import Scenario
from ..triage.grading import bug_reaches
from .options import option
from .target_run import (
    PRIORITY,
    RESULT,
    TargetRun,
    baseline_for,
    overrides_for,
    session_for,
    usage_errors_end_the_run,
)
from .verdicts import VERDICT

_BACKSTOP_SECONDS = 600


@functools.cache
def _sharing(scenario_id: str) -> set[str]:
    """With these names, -k selects all the scenarios of a regression."""
    return {regression.name for regression in catalogue() if scenario_id in regression.shares}


class Item(pytest.Item):
    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, pytest.fail.Exception | TargetError):
            return escape(str(excinfo.value))
        return super().repr_failure(excinfo, style)

    def fail_if_changed(self, results: Sequence[Result]) -> None:
        if bug := TargetRun.of(self.config).change_among(results):
            self.stash[VERDICT] = Verdict.FAIL
            pytest.fail(with_title(bug), pytrace=False)

    def under_fail_on(self, result: Result, session: Session) -> Result:
        threshold = Severity(option(self.config, "--loader-fail-on") or Severity.LOW)
        if result.verdict is not Verdict.FAIL or bug_reaches(result, threshold, session):
            return result
        reason = f"below --loader-fail-on {threshold}: {result.findings[0].message}"
        return replace(result, verdict=Verdict.KNOWN, reason=reason)


class ScenarioItem(Item):
    def __init__(self, *, regression: str, scenario: Scenario, **node: Any) -> None:
        super().__init__(**node)
        self.regression = regression
        self.scenario = scenario
        self.stash[PRIORITY] = lambda: priority(scenario)
        self.extra_keyword_matches.add(f"{regression}/{scenario.name}")
        self.extra_keyword_matches |= _sharing(
            without_option_values(f"{regression}/{scenario.name}")
        )
        self.add_marker("loaderguard")
        if self.config.pluginmanager.hasplugin("timeout"):
            self.add_marker(pytest.mark.timeout(_BACKSTOP_SECONDS))

    def judge(self) -> Result:
        return self.judge_in(TargetRun.of(self.config), self.scenario)

    def judge_in(self, run: TargetRun, scenario: Scenario, *, from_file: bool = False) -> Result:
        self.stash[RESULT] = run.judge(scenario, self.regression, from_file=from_file)
        return self.under_fail_on(self.stash[RESULT], run.session)

    def runtest(self) -> None:
        result = self.judge()
        self.stash[VERDICT] = result.verdict
        if result.verdict is Verdict.FAIL:
            pytest.fail(explain(result), pytrace=False)
        if not isinstance(self, SavedScenarioItem):
            self.fail_if_changed([result])
        if result.verdict is Verdict.KNOWN:
            pytest.xfail(escape(f"known: {result.reason}"))
        if result.verdict is not Verdict.PASS:
            raise pytest.skip.Exception(
                escape(f"{result.verdict}: {result.reason}"), _use_item_location=True
            )

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.regression}/{self.scenario.name}"


class SavedScenarioItem(ScenarioItem):
    """Runs against --loader if that is given, or else against the file's own target."""

    saved: scenario_file.Saved

    def judge(self) -> Result:
        config = self.config
        if option(config, "--loader") is not None:
            scenario = self.saved.scenario_under(overrides_for(config))
            return self.judge_in(TargetRun.of(config), scenario, from_file=True)
        like, python, cap = (
            option(config, f"--loader-{name}") for name in ("like", "python", "memory-cap")
        )
        target = self.saved.target(None, like, python, cap, overrides_for(config))
        with usage_errors_end_the_run():
            baseline = baseline_for(self.config)
        print(escape(f"importing {target.name} in {target.python}"))
        with contextlib.closing(TargetRun(session_for(config, target), baseline)) as run:
            return self.judge_in(run, self.scenario, from_file=True)


class SavedScenario(pytest.File):
    def collect(self) -> list[ScenarioItem]:
        try:
            saved = scenario_file.load(self.path)
        except UsageError as error:
            raise self.CollectError(escape(str(error))) from None
        item = SavedScenarioItem.from_parent(
            self, name=self.path.stem, regression=self.path.parent.name, scenario=saved.scenario
        )
        item.saved = saved
        return [item]


class ShippedRegression(pytest.Module):
    """Most of pytest's time on such a module would go on looking for fixtures and tests."""

    def collect(self) -> Iterable[pytest.Item | pytest.Collector]:
        names = vars(self.obj)
        if any(name.startswith(("test", "Test")) for name in names):
            return super().collect()
        return [item for value in names.values() for item in collect_scenarios(self, value) or ()]


def add_family(node: pytest.Item | pytest.Module, family: Family) -> None:
    # The markers are everyday words, so they are registered only in runs that have regressions.
    node.config.addinivalue_line("markers", f"{family}: {family.summary}")
    node.add_marker(family.value)
    node.extra_keyword_matches.add(family.replace("_", "-"))


def collect_scenarios(module: pytest.Module, declared: object) -> list[ScenarioItem] | None:
    if not isinstance(declared, Regression):
        return None
    add_family(module, declared.family)
    overrides = overrides_for(module.config)
    return [
        ScenarioItem.from_parent(
            module, name=scenario.name, regression=declared.name, scenario=scenario
        )
        for declared_scenario in declared.scenarios
        for scenario in overrides.spread(declared_scenario, declared.name)
    ]


def own_scenarios(session: pytest.Session, paths: Sequence[Path]) -> Iterator[ScenarioItem]:
    with usage_errors_end_the_run():
        overrides = overrides_for(session.config)
        own = Suite.load(paths, overrides).own.values()
    cases = (
        loaded._replace(scenario=s)
        for loaded in own
        for s in overrides.spread(loaded.scenario, loaded.regression)
    )
    for regression, scenario, declared in cases:
        name, nodeid = scenario.name, f"test_{regression}.py::{scenario.name}"
        item = ScenarioItem.from_parent(
            session, name=name, nodeid=nodeid, regression=regression, scenario=scenario
        )
        if declared is not None:
            item.extra_keyword_matches |= {declared.family.value, declared.family.replace("_", "-")}
        yield item
