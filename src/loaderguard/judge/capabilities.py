"""What a target can express, as found by trying it."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import msgspec

from .. import steps
from ..contract import Contract
from ..core.fields import as_json, non_defaults
from ..scenario import Scenario


@dataclass(frozen=True)
class Capabilities:
    contract: Contract = field(default_factory=Contract)
    supported: dict[str, list[str]] = field(default_factory=dict)
    """For each kind of dataset, the options that it takes."""
    structures: list[str] = field(default_factory=lambda: ["dict", "nested"])
    """The sample structures that it can batch; the first is its default."""
    methods: list[str] = field(default_factory=list)
    """Those that the loader has, of all that steps call."""
    closable_iterators: bool = False
    rebuilt_each_epoch: bool = False
    """Whether the factory returns a generator, which is good for one epoch."""
    required: dict[str, Any] = field(default_factory=dict)
    """Values for the parameters of the factory that have no default."""
    has_tensors: bool = False
    has_workers: bool = False
    """Whether it reads off the consumer's thread when it is given workers."""
    worker_processes: bool = False
    own_adapter: bool = False
    """Whether the target's name is that of an adapter class."""
    refuses_no_workers: str | None = None
    refuses_workers: str | None = None
    caveat: str | None = None
    """What the kernel does not show here, and what is done instead."""
    why_no_clock: str | None = None
    """Why timed waits cannot be skipped here."""
    python: str = ""
    frameworks: dict[str, str] = field(default_factory=dict)
    """Versions, for reports and to know what to preload. No verdict depends on them."""
    imports: list[str] = field(default_factory=list)
    """What a template may import after the frameworks, in order."""
    not_installed: dict[str, str] = field(default_factory=dict)
    """The folder of each framework that comes from outside site-packages, as a fork may."""

    @property
    def caveats(self) -> str | None:
        no_clock = self.why_no_clock and f"timed waits are not skipped, as {self.why_no_clock}"
        return "; ".join(filter(None, [self.caveat, no_clock])) or None

    def options_for(self, scenario: Scenario) -> list[str]:
        return self.supported.get(scenario.dataset.kind, [])

    def fitted(self, scenario: Scenario) -> Scenario:
        if scenario.dataset.structure != "default":
            return scenario
        return replace(scenario, dataset=replace(scenario.dataset, structure=self.structures[0]))

    def why_unsupported(self, scenario: Scenario) -> str | None:
        options, dataset = scenario.options, self.fitted(scenario).dataset
        if dataset.kind not in self.supported:
            return f"the target has no {scenario.probe.description}"
        # Without batch_size the checkers follow whatever size the target chooses.
        for name in non_defaults(options):
            if name not in (*self.options_for(scenario), "batch_size"):
                return f"the target takes no {name}"
        if refusal := self.refuses_workers if options.num_workers else self.refuses_no_workers:
            return f"the target refuses num_workers={options.num_workers}: {refusal}"
        if dataset.structure not in self.structures:
            return f"the target cannot batch {dataset.structure} samples"
        if dataset.tensors and not self.has_tensors:
            return "the target has no tensor type of its own"
        needs_text = dataset.text_bytes or dataset.unpicklable or dataset.sent_late
        if dataset.structure == "array" and needs_text:
            return "the target cannot batch samples with a text leaf"
        return self._why_not_these_steps(scenario)

    def _why_not_these_steps(self, scenario: Scenario) -> str | None:
        if not self.can_close and steps.Close() in scenario.steps:
            return "neither the loader nor its iterator has close()"
        if scenario.has(steps.StopStart) and not self.contract.interruptible_start:
            return "its contract does not say that it may be stopped while it starts"
        if steps.StopStart("close") in scenario.steps and "close" not in self.methods:
            return "the loader has no close()"
        if self.contract.reuses_batches and scenario.keeps:
            return "its contract lets it overwrite a batch that the consumer keeps"
        for step in scenario.steps:
            if not step.calls_are_optional and not set(step.calls) <= set(self.methods):
                return f"the loader has no {' and '.join(f'{name}()' for name in step.calls)}"
        if scenario.has(steps.Save) and not scenario.probe.has_an_order:
            return f"a position in a {scenario.probe.description} cannot be saved"
        if any(
            isinstance(step, steps.IteratorStep) and step.iterator for step in scenario.steps
        ) and not self.allows_two_iterators(scenario):
            return "its contract does not say what two live iterators do"
        return None

    @property
    def can_close(self) -> bool:
        return "close" in self.methods or self.closable_iterators

    @property
    def resumable(self) -> bool:
        return set(steps.Save.calls) <= set(self.methods)

    @property
    def sets_epoch(self) -> bool:
        return "set_epoch" in self.methods

    def allows_two_iterators(self, scenario: Scenario) -> bool:
        shared = scenario.options.persistent_workers or scenario.probe.has_one_cursor
        return self.contract.independent_iterators and not shared

    def to_json(self) -> dict[str, Any]:
        return dict(as_json(self))

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        return msgspec.convert(data, cls)
