"""How a regression module declares its bug, and the catalogue of those that ship."""

from __future__ import annotations

import functools
import importlib
import pkgutil
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .core.conditions import Condition as Condition
from .core.details import Clue as Clue
from .core.fields import StrEnum
from .findings import Kind, Rule
from .scenario import Scenario
from .steps import Break, Finish, Iter, Next, Step

PACKAGE = "loaderguard.regressions"
SWEEPS_MODULE = f"{PACKAGE}.test_sweeps"
SWEEP_PREFIX = "sweep_"

NO_WORKERS: dict[str, Any] = {"num_workers": 0}
WORKERS: dict[str, Any] = {"num_workers": 2}
ONE_WORKER: dict[str, Any] = {"num_workers": 1}
THREADS: dict[str, Any] = {"num_workers": 2, "worker_type": "thread"}
PERSISTENT: dict[str, Any] = {"num_workers": 2, "persistent_workers": True}
ONE_AHEAD: dict[str, Any] = {**PERSISTENT, "prefetch_factor": 1}
"""With more prefetch, what a reset finds in each queue depends on a race that no gate orders."""
MIB = 1 << 20
EPOCH: tuple[Step, ...] = (Iter(), Finish(), Break())
HANGS = (Rule.DEADLOCK, Rule.DEADLINE)
NEXT_HANGS: Sequence[Rule | type[Step]] = (*HANGS, Next, Finish)
MISPLACED = (Rule.OUT_OF_ORDER, Rule.REPEATED, Rule.SHORT_EPOCH, Rule.SURPLUS)


class Family(StrEnum):
    """Each has a folder among the regressions, and a pytest marker."""

    TEARDOWN = "teardown"
    LEAK = "leak"
    RESET_EPOCH = "reset_epoch"
    DELIVERY = "delivery"
    DEATH_SIGNALS = "death_signals"
    ERRORS = "errors"
    FLOW_CONTROL = "flow_control"
    FORK_THREAD_SAFETY = "fork_thread_safety"
    RESUME = "resume"
    RNG = "rng"
    SHARDING = "sharding"

    @property
    def summary(self) -> str:
        return str(importlib.import_module(f"{PACKAGE}.{self}").__doc__)


@dataclass(frozen=True)
class Variant:
    """A subclass of the reference loader that has the bug, and how it must be caught."""

    loader: type
    scenario: str
    kind: Kind
    step: type
    """The type of the step at which it shows, or a base of that."""

    @property
    def target(self) -> str:
        """To be used with `--like reference`."""
        return f"{self.loader.__module__}:{self.loader.__name__}"


@dataclass(frozen=True)
class Shown:
    """A real release fails this scenario, with a finding of this kind."""

    release: str
    """Such as `torch 1.7.0`."""
    scenario: str
    kind: Kind
    fixed: str | None = None
    """A release that passes it."""
    put_back: bool = False
    """Whether it takes an edit that puts the bug back. The stock release then passes."""

    def __str__(self) -> str:
        if self.put_back:
            return f"{self.release}, with the bug put back"
        return f"{self.release} ({self.fixed} passes)" if self.fixed else self.release


class Sign:
    """How a bug shows: one of the rules is broken, under all of the conditions and with all clues.

    If types of step are given too, it shows at no other.
    """

    def __init__(self, *parts: Rule | Condition | Clue | type[Step]) -> None:
        self.steps = [part for part in parts if isinstance(part, type)]
        self.rules = [part for part in parts if isinstance(part, Rule)]
        self.needs = [part for part in parts if isinstance(part, Condition)]
        self.clues = [part for part in parts if isinstance(part, Clue)]
        self.is_for_a_job = False
        self.printed: str | None = None

    @classmethod
    def in_a_job(cls, *parts: Rule | Clue, printed: str | None = None) -> Sign:
        """How it shows under `audit` and `watch`. `printed` is a pattern in the job's output."""
        sign = cls(*parts)
        sign.is_for_a_job, sign.printed = True, printed
        return sign


@dataclass(frozen=True)
class Regression:
    name: str
    family: Family
    title: str
    link: str
    """The public report. It is empty for a fault that only this project's loader is known for."""
    scenarios: Sequence[Scenario]
    variants: Sequence[Variant] = ()
    signs: Sequence[Sign] = ()
    """A report says that a bug resembles this one if it has one of these."""
    remedy: str | None = None
    """How the reference loader avoids the bug, in a sentence."""
    shares: Sequence[str] = ()
    """The ids of other regressions' scenarios that provoke this bug too. None is run twice."""
    shown_on: Sequence[Shown] = ()
    why_not_shown: str | None = None
    """Why only a variant has failed it."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "family", Family(self.family))
        if not all(isinstance(scenario, Scenario) for scenario in self.scenarios):
            raise TypeError(f"{self.name}: scenarios must be a flat list of Scenario")
        names = [scenario.name for scenario in self.scenarios]
        for scenario in self.scenarios:
            if names.count(scenario.name) > 1:
                raise ValueError(f"{self.name}: two scenarios are named {scenario.name!r}")
            problem = scenario.contradiction()
            if problem:
                raise ValueError(f"{self.name}/{scenario.name}: {problem}")

    def scenario(self, name: str) -> Scenario:
        """One of its own by its name, or one that it shares by its id."""
        if name in self.shares:
            return scenarios_by_id()[name]
        return {scenario.name: scenario for scenario in self.scenarios}[name]

    @property
    def ids(self) -> list[str]:
        return [*(f"{self.name}/{scenario.name}" for scenario in self.scenarios), *self.shares]

    @property
    def source(self) -> str:
        return self.link or "no public report is known"

    @property
    def evidence(self) -> str:
        releases = "; ".join(dict.fromkeys(map(str, self.shown_on)))
        return releases or f"only a variant. {self.why_not_shown or ''}".strip()


@functools.lru_cache(maxsize=None)
def catalogue() -> Sequence[Regression]:
    """Every regression that ships, sorted by family."""
    modules = pkgutil.walk_packages(importlib.import_module(PACKAGE).__path__, f"{PACKAGE}.")
    names = [module.name for module in modules if not module.ispkg and module.name != SWEEPS_MODULE]
    found = [importlib.import_module(name).regression for name in names]
    return sorted(
        found, key=lambda regression: (list(Family).index(regression.family), regression.name)
    )


@functools.lru_cache(maxsize=None)
def scenarios_by_id() -> dict[str, Scenario]:
    return {
        f"{regression.name}/{scenario.name}": scenario
        for regression in catalogue()
        for scenario in regression.scenarios
    }
