"""Scenarios as pytest items, and the target that one pytest run plays them against."""

import contextlib
import os
import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import pytest

from . import scenario_file
from .baseline import Baseline
from .capabilities import Capabilities
from .explain import explain, harmless
from .findings import Result, Verdict
from .guard import Guard
from .plugin import VERDICT
from .regression import Regression
from .scenario import Scenario
from .status import Status, UsageError
from .targets import TargetError, resolve

_NAME = "loaderguard-target"
_PROPERTY = "loaderguard_result"
_BACKSTOP_SECONDS = 600


def result_in(report: pytest.TestReport) -> Result | None:
    data = getattr(report, _PROPERTY, None)
    return None if data is None else Result.from_json(data)


class TargetRun:
    """Registered as a plugin. `loaderguard check` brings its own, with the preflight done."""

    __name__ = _NAME

    def __init__(self, guard: Guard, baseline: Baseline | None = None) -> None:
        self.baseline = baseline or Baseline()
        self.guard = guard

    @classmethod
    def of(cls, config: pytest.Config) -> Self:
        run: Self | None = config.pluginmanager.get_plugin(_NAME)
        if run is None:
            with usage_errors_end_the_run():
                baseline = _baseline_for(config)
                run = cls(_guard_for(config), baseline)
            config.pluginmanager.register(run, _NAME)
            if hasattr(config, "workerinput"):
                threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
        return run

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        """Spare each xdist worker the preflight."""
        node.workerinput[_NAME] = self.guard.capabilities.to_json()
        self.guard.close()  # the controller plays nothing, so its template can go

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Any:
        report = yield
        if isinstance(item, ScenarioItem) and item.result is not None and call.when == "call":
            setattr(report, _PROPERTY, item.result.to_json())  # xdist carries it to the controller
        return report

    def pytest_unconfigure(self) -> None:
        self.guard.close()


def _end_with(controller: int) -> None:
    """An xdist worker would play its scenario out. When it ends, its launcher cleans up."""
    while os.getppid() == controller:
        time.sleep(0.2)
    os._exit(1)


@contextlib.contextmanager
def usage_errors_end_the_run() -> Iterator[None]:
    try:
        yield
    except (TargetError, UsageError) as error:
        pytest.exit(f"loaderguard: {harmless(str(error))}", Status.BAD_USAGE)


def _baseline_for(config: pytest.Config) -> Baseline:
    path = config.getoption("loader_baseline")
    return Baseline() if path is None else Baseline.load(path)


def _guard_for(config: pytest.Config) -> Guard:
    option = config.getoption
    known = getattr(config, "workerinput", {}).get(_NAME)
    target = resolve(
        option("loader") or "reference",
        option("loader_like"),
        option("loader_python"),
        option("loader_memory_cap"),
    )
    return Guard(target, known and Capabilities.from_json(known), fresh=option("loader_fresh"))


class ScenarioItem(pytest.Item):
    def __init__(self, *, regression: str, scenario: Scenario, **node: Any) -> None:
        super().__init__(**node)
        self.regression = regression
        self.scenario = scenario
        self.result: Result | None = None
        self.extra_keyword_matches.add(f"{regression}/{scenario.name}")
        self.add_marker("loaderguard")
        if self.config.pluginmanager.hasplugin("timeout"):
            self.add_marker(pytest.mark.timeout(_BACKSTOP_SECONDS))

    def judge(self) -> Result:
        run = TargetRun.of(self.config)
        return run.baseline.applied_to(run.guard.judge(self.scenario, self.regression))

    def runtest(self) -> None:
        self.result = self.judge()
        self.stash[VERDICT] = self.result.verdict
        if self.result.verdict is Verdict.FAIL:
            pytest.fail(explain(self.result), pytrace=False)
        if self.result.verdict is Verdict.KNOWN:
            pytest.xfail(harmless(f"known: {self.result.reason}"))
        if self.result.verdict is not Verdict.PASS:
            raise pytest.skip.Exception(
                harmless(f"{self.result.verdict}: {self.result.reason}"), _use_item_location=True
            )

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, pytest.fail.Exception | TargetError):
            return harmless(str(excinfo.value))
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.regression}/{self.scenario.name}"


class SavedScenarioItem(ScenarioItem):
    """Plays against --loader if that is given, or else against the file's own target."""

    saved: scenario_file.Saved

    def judge(self) -> Result:
        option = self.config.getoption
        if option("loader") is not None:
            return super().judge()
        target = self.saved.target(None, option("loader_like"), option("loader_python"))
        target = replace(target, memory_cap=option("loader_memory_cap") or target.memory_cap)
        with usage_errors_end_the_run():
            baseline = _baseline_for(self.config)
        print(harmless(f"importing {target.name} in {target.python}"))
        with Guard(target, fresh=option("loader_fresh")) as guard:
            return baseline.applied_to(guard.judge(self.scenario, self.regression))


class SavedScenario(pytest.File):
    def collect(self) -> list[ScenarioItem]:
        try:
            saved = scenario_file.load(self.path)
        except UsageError as error:
            raise self.CollectError(harmless(str(error))) from None
        item = SavedScenarioItem.from_parent(
            self, name=self.path.stem, regression=self.path.parent.name, scenario=saved.scenario
        )
        item.saved = saved
        return [item]


def collect_scenarios(module: pytest.Module, declared: object) -> list[ScenarioItem] | None:
    if not isinstance(declared, Regression):
        return None
    family = declared.family
    # Registered only now: these are everyday words, and the plugin loads in everyone's pytest.
    module.config.addinivalue_line("markers", f"{family}: {family.summary}")
    module.add_marker(family.value)
    module.extra_keyword_matches.add(family.replace("_", "-"))
    return [
        ScenarioItem.from_parent(
            module, name=scenario.name, regression=declared.name, scenario=scenario
        )
        for scenario in declared.scenarios
    ]
