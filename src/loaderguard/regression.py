"""How a regression module declares its bug, and the catalogue of those that ship."""

import enum
import functools
import importlib
import pkgutil
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .contradictions import contradiction
from .findings import Kind
from .scenario import Scenario
from .steps import Step

PACKAGE = "loaderguard.regressions"

NO_WORKERS: dict[str, Any] = {"num_workers": 0}
WORKERS: dict[str, Any] = {"num_workers": 2}
ONE_WORKER: dict[str, Any] = {"num_workers": 1}
THREADS: dict[str, Any] = {"num_workers": 2, "worker_type": "thread"}
PERSISTENT: dict[str, Any] = {"num_workers": 2, "persistent_workers": True}
ONE_AHEAD: dict[str, Any] = {**PERSISTENT, "prefetch_factor": 1}
"""With more, how much a reset finds at each stage can be a race that no gate reaches."""
MIB = 1 << 20


class Family(enum.StrEnum):
    """Each has a folder among the regressions, and a pytest marker."""

    TEARDOWN = enum.auto()
    LEAK = enum.auto()
    RESET_EPOCH = enum.auto()
    DELIVERY = enum.auto()
    DEATH_SIGNALS = enum.auto()
    ERRORS = enum.auto()
    FLOW_CONTROL = enum.auto()
    FORK_THREAD_SAFETY = enum.auto()
    RESUME = enum.auto()
    RNG = enum.auto()
    SHARDING = enum.auto()

    @property
    def summary(self) -> str:
        return str(importlib.import_module(f"{PACKAGE}.{self}").__doc__)


@dataclass(frozen=True)
class Variant:
    """A subclass of the reference loader that has the bug, and how it must be caught."""

    loader: type
    scenario: str
    kind: Kind
    step: type[Step]

    @property
    def target(self) -> str:
        """To be used with `--like reference`."""
        return f"{self.loader.__module__}:{self.loader.__name__}"


@dataclass(frozen=True)
class Regression:
    name: str
    family: Family
    title: str
    link: str
    scenarios: Sequence[Scenario]
    variants: Sequence[Variant] = ()

    def __post_init__(self) -> None:
        names = [scenario.name for scenario in self.scenarios]
        for scenario in self.scenarios:
            if names.count(scenario.name) > 1:
                raise ValueError(f"{self.name}: two scenarios are named {scenario.name!r}")
            if problem := contradiction(scenario):
                raise ValueError(f"{self.name}/{scenario.name}: {problem}")

    def scenario(self, name: str) -> Scenario:
        return {scenario.name: scenario for scenario in self.scenarios}[name]


@functools.cache
def catalogue() -> Sequence[Regression]:
    """By family."""
    modules = pkgutil.walk_packages(importlib.import_module(PACKAGE).__path__, f"{PACKAGE}.")
    found = [importlib.import_module(each.name).regression for each in modules if not each.ispkg]
    return sorted(found, key=lambda each: (list(Family).index(each.family), each.name))


def scenarios_by_id() -> dict[str, Scenario]:
    return {f"{each.name}/{one.name}": one for each in catalogue() for one in each.scenarios}
