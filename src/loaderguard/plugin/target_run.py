"""The target that one pytest session runs its scenarios against."""

import contextlib
import functools
import os
import shlex
import sys
import threading
import time
import tomllib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from typing import Any, Self

import msgspec
import pytest

from ..core.errors import UsageError
from ..files.baseline import Baseline
from ..files.baseline_entry import BaselineEntry
from ..files.bug import Bug
from ..files.record import Record
from ..files.sweep_count import SweepCount
from ..findings import Result, Verdict
from ..judge.capabilities import Capabilities
from ..judge.features import remarks_on
from ..judge.status import Status
from ..render.text import escape
from ..run.session import Session
from ..scenario import Scenario
from ..targets import Target, resolve
from ..targets.overrides import REPEATABLE, Overrides
from ..triage.changes import Changes
from ..triage.confirmation import Confirmations
from ..triage.reruns import Sighting
from .options import option

OWN_PYTHON = shlex.join([os.path.normpath(sys.executable), "-P"])
"""The command for our xdist workers. Without -P, they would import a user's own queue.py."""
RESULT = pytest.StashKey[Result]()
SWEPT = pytest.StashKey[tuple[SweepCount, list[Result]]]()
OBSERVED = pytest.StashKey[list[Result]]()
"""A sweep's cases that gave facts, most of which are in no report."""
PRIORITY = pytest.StashKey[Callable[[], float]]()
"""It is costly, so it is only worked out for the items that are selected."""
_NAME = "loaderguard-target"
_CONFIRMS = "loaderguard-confirms"
_BASELINE = "loaderguard-baseline"
_FORK_SERVER = "loaderguard-fork-server"
_PROPERTY = "loaderguard_results"
_COUNT = "loaderguard_sweep"
_OBSERVED = "loaderguard_facts"
_RECORD = "loaderguard-record"


def results_in(report: pytest.TestReport) -> list[Result]:
    return [Result.from_json(data) for data in getattr(report, _PROPERTY, ())]


def observed_in(report: pytest.TestReport) -> list[Result]:
    """The results that have facts. Of a sweep's, only the scenario and the facts are carried."""
    if not hasattr(report, _OBSERVED):
        return results_in(report)
    return [
        Result(sweep, Scenario.from_json(case), Verdict.PASS, facts=facts)
        for sweep, case, facts in getattr(report, _OBSERVED)
    ]


def sweep_count_in(report: pytest.TestReport) -> SweepCount | None:
    data = getattr(report, _COUNT, None)
    return None if data is None else SweepCount(**data)


class TargetRun:
    """A plugin. `loaderguard check` brings its own, with the preflight done."""

    __name__ = _NAME

    def __init__(
        self, session: Session, baseline: Baseline | None = None, *, confirms: bool = True
    ) -> None:
        """Without `confirms`, whoever takes the results confirms the failures among them."""
        self.baseline = baseline or Baseline()
        self.session = session
        self._confirmations = Confirmations(session) if confirms else None

    @classmethod
    def of(cls, config: pytest.Config) -> Self:
        run: Self | None = config.pluginmanager.get_plugin(_NAME)
        if run is None:
            with usage_errors_end_the_run():
                baseline = _baseline_of_the_run(config)
                confirms = getattr(config, "workerinput", {}).get(_CONFIRMS, True)
                run = cls(_session_of_the_run(config), baseline, confirms=confirms)
            config.pluginmanager.register(run, _NAME)
            config.add_cleanup(run.session.close)
            if hasattr(config, "workerinput"):
                threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
        return run

    def judge(self, scenario: Scenario, regression: str, *, from_file: bool = False) -> Result:
        apply = functools.partial(self.baseline.applied_to, from_file=from_file)
        result = apply(self.session.judge(scenario, regression))
        if self._confirmations is None:
            return result
        return apply(self._confirmations.settle([result])[0])

    def change_among(self, results: Sequence[Result]) -> Bug | None:
        """`check` compares a whole run with the record itself, so that one edit is one bug."""
        if self._confirmations is None or not self.baseline.record.facts:
            return None
        changes = Changes(self.baseline.record, self.session)
        found = changes.among(Sighting.all_in(results, self.session))
        return changes.bug_of(found, with_a_script=False) if found else None

    def pytest_report_header(self) -> list[str]:
        capabilities, like = self.session.capabilities, self.session.target.like
        missing = self.baseline.features_missing_from(capabilities)
        lines = [
            capabilities.base and f"it is checked like {like}, as it is a subclass",
            capabilities.caveats,
            *remarks_on(like, capabilities.lost, missing, capabilities.hints),
        ]
        return [escape(f"loaderguard: {line}") for line in lines if line]

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        is_ours = self._confirmations is not None and not hasattr(session.config, "workerinput")
        if is_ours and self.baseline.features_missing_from(self.session.capabilities):
            session.exitstatus = session.exitstatus or Status.FINDINGS

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> None:
        """Under xdist the scenarios go by their priority. Other tests keep their places."""
        if hasattr(config, "workerinput"):
            ours = [item for item in items if PRIORITY in item.stash]
            ordered = iter(sorted(ours, key=lambda item: -item.stash[PRIORITY]()))
            items[:] = [next(ordered) if PRIORITY in item.stash else item for item in items]

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        """Spare each xdist worker the preflight, and the imports if it is set up as we are."""
        node.workerinput[_NAME] = self.session.capabilities.to_json()
        node.workerinput[_CONFIRMS] = self._confirmations is not None
        node.workerinput[_BASELINE] = [
            msgspec.to_builtins(entry) for entry in self.baseline.entries
        ]
        if self._confirmations is not None:
            node.workerinput[_RECORD] = self.baseline.record.as_toml()
        spec = node.gateway.spec
        if spec.popen and not (spec.chdir or spec.env) and spec.python in (None, OWN_PYTHON):
            node.workerinput[_FORK_SERVER] = self.session.warm_server

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Any:
        report = yield
        if RESULT in item.stash and call.when == "call":
            setattr(report, _PROPERTY, [item.stash[RESULT].to_json()])  # xdist carries attributes.
        if SWEPT in item.stash and call.when == "call":
            count, results = item.stash[SWEPT]
            setattr(report, _COUNT, asdict(count))
            setattr(report, _PROPERTY, [result.to_json() for result in results])
        if OBSERVED in item.stash and call.when == "call":
            cases = (
                (result.regression, result.scenario.to_json(with_defaults=False), result.facts)
                for result in item.stash[OBSERVED]
            )
            setattr(report, _OBSERVED, list(cases))
        return report

    def pytest_unconfigure(self) -> None:
        """A caller's session stays open, as its fork server also serves the shrinking."""
        if self._confirmations is not None:
            self._confirmations.close()

    def close(self) -> None:
        self.pytest_unconfigure()
        self.session.close()


def _end_with(controller: int) -> None:
    """End this xdist worker when its controller is gone. Its reaper then cleans up."""
    while os.getppid() == controller:
        time.sleep(0.2)
    os._exit(1)


@contextlib.contextmanager
def usage_errors_end_the_run() -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        pytest.exit(f"loaderguard: {escape(str(error))}", Status.BAD_USAGE)


def overrides_for(config: pytest.Config) -> Overrides:
    with usage_errors_end_the_run():
        return Overrides.of(
            {name: option(config, f"--loader-{name}") for name in (*REPEATABLE, "dataset")}
        )


def baseline_for(config: pytest.Config) -> Baseline:
    path = option(config, "--loader-baseline")
    return Baseline() if path is None else Baseline.load(path)


def _baseline_of_the_run(config: pytest.Config) -> Baseline:
    """A worker gets the controller's, as it may be on a host that lacks the file."""
    entries = getattr(config, "workerinput", {}).get(_BASELINE)
    if entries is not None:
        stored = tomllib.loads(getattr(config, "workerinput", {}).get(_RECORD, ""))
        record = Record.of(stored.get("record", {}))
        return Baseline(msgspec.convert(entries, list[BaselineEntry]), record=record)
    baseline, path = baseline_for(config), option(config, "--loader-baseline")
    if path is not None and option(config, "--loader") is None:
        baseline.require_default_target(path, Target("reference"), is_updated=False)
    return baseline


def _session_of_the_run(config: pytest.Config) -> Session:
    known = getattr(config, "workerinput", {}).get(_NAME)
    target = resolve(
        option(config, "--loader") or "reference",
        option(config, "--loader-like"),
        option(config, "--loader-python"),
        option(config, "--loader-memory-cap"),
        overrides_for(config),
    )
    template = getattr(config, "workerinput", {}).get(_FORK_SERVER)
    return session_for(config, target, known and Capabilities.from_json(known), template)


def session_for(
    config: pytest.Config,
    target: Target,
    capabilities: Capabilities | None = None,
    warm_server: str | None = None,
) -> Session:
    return Session(
        target,
        capabilities,
        fresh=bool(option(config, "--loader-fresh")),
        wall_clock=bool(option(config, "--loader-wall-clock")),
        warm_server=warm_server,
    )
