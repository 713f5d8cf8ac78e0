"""What the state machines share, and how scenarios are drawn from one.

Rules read only the model and append steps; the finished scenario is run afterwards. Rules that
asserted on a live, racy loader would end in Hypothesis's flakiness errors.
"""

import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import hypothesis
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from loaderguard import steps
from loaderguard.judge.capabilities import Capabilities
from loaderguard.scenario import Scenario
from loaderguard.steps.base import State

from .configurations import datasets, one_in, options, own_options

_SCENARIOS_PER_RUN = 12


class ScenarioMachine(RuleBasedStateMachine):
    kinds: ClassVar[tuple[str, ...]] = ("map", "map", "iterable", "jsonl", "tar")
    """The kinds of dataset to draw from; one listed twice is twice as likely."""
    rule_counts: ClassVar[tuple[int, ...]] = (3, 5, 8)
    share: ClassVar[int] = 1
    """The machine's turns in a campaign. Most catalogued bugs are in shutdowns and faults."""

    def __init__(self, capabilities: Capabilities, finished: Callable[[Scenario], None]) -> None:
        super().__init__()
        self.capabilities = capabilities
        self.state = State()
        self.listed: list[steps.Step] = []
        self.scenario = Scenario("unconfigured", [])
        self._finished = finished

    @classmethod
    def suits(cls, capabilities: Capabilities) -> bool:
        return any(kind in capabilities.supported for kind in cls.kinds)

    @initialize(data=st.data())
    def configure(self, data: st.DataObject) -> None:
        kind = data.draw(
            st.sampled_from([kind for kind in self.kinds if kind in self.capabilities.supported])
        )
        chosen = data.draw(options(self.capabilities, kind))
        dataset = data.draw(datasets(self.capabilities, kind, chosen))
        own = data.draw(own_options(self.capabilities))
        self.scenario = Scenario(type(self).__name__, [], chosen, dataset, own_options=own)
        self.begin(data)

    def begin(self, data: st.DataObject) -> None:
        """The first steps."""

    def conclude(self) -> None:
        """The last steps."""

    def teardown(self) -> None:
        if self.listed:
            self.conclude()
            self._finished(replace(self.scenario, steps=self.listed))

    def can(self, step: steps.Step) -> bool:
        return self.state.objection(step) is None

    def do(self, *wanted: steps.Step, only_if: bool = True) -> None:
        """Append those of the steps that are possible by then."""
        for step in wanted:
            if only_if and self.can(step):
                self.listed.append(step)
                self.state = self.state.after(step)

    def start_epoch(self, iterator: int = 0) -> None:
        self.do(steps.Reset(iterator) if iterator in self.state.iterators else steps.Iter(iterator))

    @property
    def batches(self) -> int:
        length, size = self.scenario.dataset.length, self.scenario.options.batch_size
        return length // size if self.scenario.options.drop_last else -(-length // size)

    def has_worker_processes(self) -> bool:
        options = self.scenario.options
        in_threads = options.worker_type == "thread" or self.scenario.dataset.kind == "chunks"
        return self.capabilities.worker_processes and options.num_workers > 0 and not in_threads

    def hold_a_sample(self, data: st.DataObject) -> None:
        """One that prefetch is likely to reach."""
        reach = min(self.scenario.dataset.length, 4 * self.scenario.options.batch_size)
        if reach:
            self.do(
                steps.Hold(
                    reach - 1 - data.draw(st.integers(0, reach - 1)),
                    data.draw(st.sampled_from(["start", "end"])),
                    stuck=data.draw(one_in(8)),
                )
            )

    @rule()
    def let_prefetch_fill(self) -> None:
        if self.listed and self.listed[-1] != steps.Fill():
            self.do(steps.Fill())

    @precondition(lambda self: self.can(steps.Next()))
    @rule(batches=st.integers(1, 3), keep=st.booleans())
    def take_some(self, batches: int, keep: bool) -> None:
        self.do(steps.Next(batches, keep=keep and not self.capabilities.contract.reuses_batches))

    @precondition(lambda self: self.can(steps.Break()))
    @rule()
    def break_out(self) -> None:
        self.do(steps.Break())

    @precondition(lambda self: self.state.holding)
    @rule()
    def release(self) -> None:
        self.do(steps.Release())


def draw_scenarios(
    machine: type[ScenarioMachine], capabilities: Capabilities, seed: int
) -> Iterator[Scenario]:
    """An endless, repeatable stream; empty if the machine does not suit the target."""
    if not machine.suits(capabilities):
        return
    chance = random.Random(seed)
    for rule_count in itertools.cycle(machine.rule_counts):
        drawn = _run(machine, capabilities, chance.getrandbits(64), rule_count)
        # Each run begins with the simplest example, and goes on to near copies of earlier ones.
        distinct = list(
            {(scenario.options, scenario.dataset): scenario for scenario in drawn[1:]}.values()
        )
        chance.shuffle(distinct)
        yield from distinct


def _run(
    machine: type[ScenarioMachine], capabilities: Capabilities, seed: int, rule_count: int
) -> Sequence[Scenario]:
    drawn: list[Scenario] = []
    settings = hypothesis.settings(
        max_examples=_SCENARIOS_PER_RUN,
        stateful_step_count=rule_count,
        phases=[hypothesis.Phase.generate],
        database=None,
        deadline=None,
        derandomize=False,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    factory: Any = hypothesis.seed(seed)(lambda: machine(capabilities, drawn.append))
    run_state_machine_as_test(factory, settings=settings)
    return drawn
