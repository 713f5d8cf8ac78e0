"""Runs the cases that facts were taken from again, to see which facts hold."""

import base64
import functools
import hashlib
import json
import math
import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, Self

from .. import steps
from ..core.fields import non_defaults
from ..findings import Result
from ..judge.facts import IN_THE_BACKGROUND, case_in
from ..run.case_reader import can_share_a_process
from ..run.session import Session
from ..run.supervisor import Mode
from ..scenario import Scenario
from ..steps.ordering import letting_go, state_after

Facts = dict[str, str]

_SLOW_SECONDS = 0.05
_SLOW_WHILE_FILLING, _SECONDS_WHILE_FILLING = 32, 0.004
_CASES_IN_A_PROCESS = 100


@dataclass(frozen=True, eq=False)
class Sighting:
    """The facts of one run of one case."""

    regression: str
    case: Scenario
    facts: Facts
    has_a_background: bool
    session: Session

    @classmethod
    def all_in(cls, results: Iterable[Result], session: Session) -> list[Self]:
        return [
            cls(
                result.regression,
                case,
                _aspects(result),
                IN_THE_BACKGROUND in result.facts,
                session,
            )
            for result in results
            if result.facts and (case := case_in(result.scenario))
        ]

    @property
    def id(self) -> str:
        return f"{self.regression}/{self.case.name}"

    @property
    def name(self) -> str:
        """An example is better known by its source."""
        first = self.case.steps[0]
        return str(first).partition(" ")[2] if isinstance(first, steps.Evaluate) else self.id

    @functools.cached_property
    def key(self) -> str:
        """A digest of all that the loader is given, and of nothing that a later release may add."""
        capabilities, overrides = self.session.capabilities, self.session.target.overrides
        case = capabilities.fitted(self.case)
        dataset = case.dataset
        content: list[Any] = [
            [[step.name, non_defaults(step)] for step in case.steps],
            non_defaults(case.options),
            non_defaults(dataset),
            dataset.extra != "nothing" and dataset.source_of_extra,
            {k: ascii(v) for k, v in overrides.keywords(case, capabilities.supported).items()},
            overrides.renames,
        ]
        digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).digest()
        return base64.b32encode(digest)[:7].decode().lower()

    @property
    def size(self) -> tuple[object, ...]:
        options, dataset = self.case.options, self.case.dataset
        settings = len(non_defaults(options)) + len(non_defaults(replace(dataset, length=1)))
        return settings, options.num_workers, len(self.case.steps), dataset.length, self.id

    @property
    def kind(self) -> tuple[object, ...]:
        """What decides whether luck or timing has a say. Cases of one kind share their evidence."""
        options, dataset = self.case.options, self.case.dataset
        if self.case.has(steps.Evaluate, steps.Fill):
            return type(self.case.steps[-1]), options.worker_type, bool(options.num_workers)
        return (
            *(min(options.num_workers, 2), options.worker_type, options.world_size > 1),
            *(options.shuffle, options.seed is not None, self.case.has(steps.Seed)),
            *(dataset.kind, bool(dataset.failing), dataset.shuffles),
        )

    @property
    def kin(self) -> tuple[object, ...]:
        """An example or an odd value may vary for reasons of its own, which spoil no other case."""
        return self.kind, self.case.dataset.extra, self.case.has(steps.Evaluate) and self.key

    def scenario_for(self, turn: int) -> Scenario:
        """From turn 1 on, some read is slow, so that a race has another winner."""
        case, dataset = self.case, self.case.dataset
        if turn and dataset.length and self.has_a_background and not dataset.slow:
            size = case.options.batch_size
            slow = [(0, size, dataset.length - 1, 2 * size)[(turn - 1) % 4] % dataset.length]
            seconds = dataset.slow_seconds if dataset.ends_late else _SLOW_SECONDS
            if case.has(steps.Fill):  # A pool may start its workers only as they are needed.
                slow = list(range(min(dataset.length, _SLOW_WHILE_FILLING)))
                seconds = _SECONDS_WHILE_FILLING
            dataset = replace(dataset, slow=tuple(slow), slow_seconds=seconds)
        ending = letting_go(state_after(case.steps))
        return replace(case, steps=[*case.steps, *ending], dataset=dataset)


def rerun(session: Session, runs: Sequence[tuple[Sighting, int]], jobs: int = 1) -> list[Facts]:
    """The facts of each case in that turn. They are empty where the run went wrong."""
    scenarios = [sighting.scenario_for(turn) for sighting, turn in runs]
    shares = max(min(jobs, len(runs) // 8), math.ceil(len(runs) / _CASES_IN_A_PROCESS), 1)
    cancelled = threading.Event()
    session.warm_up()

    def run_share(first: int) -> list[Facts]:
        with session.another(cancelled) as own:
            return _facts_of(scenarios[first::shares], own)

    facts: list[Facts] = [{} for _ in runs]
    with ThreadPoolExecutor(jobs, "rerun") as pool:
        try:
            for first, share in enumerate(pool.map(run_share, range(shares))):
                facts[first::shares] = share
        finally:
            cancelled.set()
    return facts


def _facts_of(scenarios: Sequence[Scenario], session: Session) -> list[Facts]:
    results: list[Result] = []
    waiting = list(filter(can_share_a_process, scenarios))
    while len(results) < len(waiting):
        results += (result for result, _ in session.screen(waiting[len(results) :], "", math.inf))
    screened = iter(results)
    return [
        _aspects(
            next(screened)
            if can_share_a_process(scenario)
            else session.judge(scenario, "", Mode.STOP_AT_FIRST_STALL)
        )
        for scenario in scenarios
    ]


def _aspects(result: Result) -> Facts:
    return {name: words for name, words in result.facts.items() if name != IN_THE_BACKGROUND}
