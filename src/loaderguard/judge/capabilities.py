"""What a target can express, as found by trying it."""

import ast
import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import msgspec

from .. import steps
from ..contract import Contract
from ..core.examples import examples
from ..core.fields import as_json, non_defaults
from ..core.options import ALWAYS_GIVEN, SAMPLERS, UNBATCHED, Options
from ..datasets import dataset_kinds
from ..protocol.events import ANY_KEYWORD, REQUIRED
from ..scenario import Scenario
from ..steps.ordering import has_two_iterators
from .promises import missing_promise


@dataclass(frozen=True)
class Capabilities:
    contract: Contract = field(default_factory=Contract)
    supported: dict[str, list[str]] = field(default_factory=dict)
    """For each kind of dataset, the options that it takes."""
    structures: list[str] = field(default_factory=lambda: ["dict", "nested"])
    """The sample structures that it can batch; the first is its default."""
    methods: list[str] = field(default_factory=list)
    """The methods that the loader has, of all that may be called."""
    closable_iterators: bool = False
    rebuilt_each_epoch: bool = False
    """Whether the factory returns a generator, which is good for one epoch."""
    required: dict[str, Any] = field(default_factory=dict)
    """Values for the parameters of the factory whose defaults will not do."""
    has_tensors: bool = False
    has_workers: bool = False
    """Whether it reads off the consumer's thread when it is given workers."""
    worker_processes: bool = False
    processes_without_workers: bool = False
    """Whether another process reads even with `num_workers=0`."""
    spawns_workers: bool = False
    """Whether its worker processes are new interpreters, unless it is told otherwise."""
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
    dependencies: dict[str, str] = field(default_factory=dict)
    """The versions of the other packages that it imports."""
    imports: list[str] = field(default_factory=list)
    """What a fork server may import after the frameworks, in order."""
    not_installed: dict[str, str] = field(default_factory=dict)
    """The folder of each framework that comes from outside site-packages, as a fork may."""
    base: str | None = None
    """The built-in target that it is like, because it is a subclass of that one's loader."""
    parameters: dict[str, str] = field(default_factory=dict)
    """The keywords of its factory."""
    pins: dict[str, list[Any]] = field(default_factory=dict)
    """The values that `--option` allows for options of ours."""
    varied: dict[str, list[str]] = field(default_factory=dict)
    """The values, as literals, of each `--option` that has several."""
    presets: list[dict[str, str]] = field(default_factory=list)
    """The sets of its own keywords that its adapter lists, with each value as a literal."""
    hints: list[str] = field(default_factory=list)
    """Flags that its signature suggests."""
    is_asynchronous: bool = False
    resets: str = "never"
    """Before which epochs `reset()` is called: never, later or always. With anew, a loader that is
    good for one epoch is built again in its place.
    """
    splitter: str = "dataset"
    """Who shares out an iterable dataset among the workers: dataset, loader or nobody."""
    framework_for_streams: str | None = None
    has_gloo: bool = False
    has_global_seed: bool = False
    """Whether its framework's seed fixes its order, where it takes none of its own."""
    examples: str | None = None
    """The framework whose examples can be evaluated on it."""
    features: list[str] = field(default_factory=list)
    lost: list[str] = field(default_factory=list)
    """Features of the target that it is like, which it does not have."""
    lacks: dict[str, str] = field(default_factory=dict)
    """For each feature that the target only seemed to have, the error from trying it."""

    @property
    def caveats(self) -> str | None:
        no_clock = self.why_no_clock and f"timed waits are not skipped, as {self.why_no_clock}"
        return "; ".join(filter(None, [self.caveat, no_clock])) or None

    def options_for(self, scenario: Scenario) -> list[str]:
        return self.supported.get(scenario.dataset.kind, [])

    def fitted(self, scenario: Scenario) -> Scenario:
        """With the probe as this target needs it. Reports leave these details out."""
        dataset = scenario.dataset
        if dataset.structure == "default":
            dataset = replace(dataset, structure=self.structures[0])
        if dataset.kind == "iterable" and self.splitter != "dataset":
            dataset = replace(dataset, splits=False)
        if self._dataset_splits_by_rank(scenario):
            dataset = replace(dataset, splits_by_rank=True)
        return replace(scenario, dataset=dataset)

    def _dataset_splits_by_rank(self, scenario: Scenario) -> bool:
        """A loader that gives each rank a sampler leaves a stream to the dataset."""
        has_samplers = "world_size" in self.supported.get("map", ())
        is_left = scenario.dataset.kind == "iterable" and "world_size" not in self.options_for(
            scenario
        )
        return has_samplers and is_left and bool(scenario.ranks)

    def adapted(self, scenario: Scenario) -> Scenario:
        """On a kind of dataset that the target takes, and with the options that are pinned."""
        scenario = self._on_its_own_kind(scenario)
        if scenario.options.timeout and not scenario.options.num_workers and self.has_workers:
            scenario = replace(scenario, options=replace(scenario.options, num_workers=1))
        own = {**(self._preset_of(scenario) or {}), **scenario.own_options}
        chosen = {name: ast.literal_eval(own.pop(name)) for name in self.pins if name in own}
        options = self.with_pins(scenario.options, chosen)
        has_workers = bool(scenario.options.num_workers), bool(options.num_workers)
        is_another = has_workers == (True, False) or (
            has_workers == (False, True) and f"[{scenario.options.label}]" in scenario.name
        )
        pinned = replace(scenario, options=options, own_options=own)
        return scenario if is_another or pinned.contradiction() else pinned

    def _preset_of(self, scenario: Scenario) -> dict[str, str] | None:
        """None if there is no such preset, or the user's factory does not name its keywords."""
        preset = dict(enumerate(self.presets, 1)).get(scenario.options.preset)
        return preset if preset and all(map(self.names_itself, preset)) else None

    def with_pins(self, options: Options, chosen: Mapping[str, Any] | None = None) -> Options:
        """A pin replaces a count or a default. What else a scenario sets is what it is about."""
        changes = {}
        for name, values in self.pins.items():
            value = getattr(options, name)
            if value == getattr(Options, name) or name in ALWAYS_GIVEN:
                changes[name] = (chosen or {}).get(name, value if value in values else values[0])
        return replace(options, **changes)

    def _on_its_own_kind(self, scenario: Scenario) -> Scenario:
        if scenario.dataset.kind != "map" or "map" in self.supported:
            return scenario
        for kind, takes in self.supported.items():
            probe, options = dataset_kinds()[kind], scenario.options
            if probe.can_replace_map or (options.world_size > 1 and "world_size" in takes):
                options = replace(
                    options, num_workers=max(options.num_workers, probe.needs_workers)
                )
                return replace(
                    scenario, options=options, dataset=replace(scenario.dataset, kind=kind)
                )
        return scenario

    def keeps_order(self, scenario: Scenario) -> bool:
        is_dealt = self.splitter == "loader" and scenario.options.num_workers > 1
        is_waived = scenario.options.custom == "in_order" or scenario.dataset.shuffles != "never"
        return self.contract.ordered and not (is_dealt or is_waived)

    def has_a_fixed_order(self, scenario: Scenario) -> bool:
        """Whether timing has no say in it. Several streams are known to take turns only in a
        loader that keeps the order of a map-style dataset too.
        """
        shares = scenario.probe.worker_shares(self.fitted(scenario).dataset, scenario.options)
        is_promised = scenario.probe.has_an_order and (len(shares) == 1 or "map" in self.supported)
        return is_promised and self.keeps_order(scenario) and not self.contract.endless

    def why_unsupported(self, scenario: Scenario) -> str | None:
        if scenario.dataset.kind not in self.supported:
            refusal = self._refusal_of(scenario.dataset.kind)
            return f"the target has no {scenario.probe.description}{refusal}"
        return (
            self._why_not_these_options(scenario)
            or self._why_not_this_dataset(scenario)
            or self._why_not_these_steps(scenario)
            or (self._why_not_endless(scenario) if self.contract.endless else None)
        )

    def _refusal_of(self, feature: str) -> str:
        return f", as trying it raised {self.lacks[feature]}" if feature in self.lacks else ""

    def _why_not_these_options(self, scenario: Scenario) -> str | None:
        options = scenario.options
        for name, values in self.pins.items():
            if getattr(options, name) not in values or name in scenario.own_options:
                return f"--option pins {name}"
        for name in non_defaults(options):
            if name not in (*self.options_for(scenario), *self._needless(scenario)):
                return f"the target takes no {name}{self._refusal_of(name)}"
        for name in scenario.own_options:
            if name not in self.parameters and ANY_KEYWORD not in self.parameters:
                return f"the target takes no {name}"
        if reason := self._why_not_this_argument(options):
            return reason
        is_moved = options.shuffle and scenario.probe.shuffle_moves_shares
        is_dealt = (self.splitter == "loader" or is_moved) and options.num_workers > 1
        if options.drop_last and is_dealt:
            return "the target deals out the stream itself, so what it should drop is not known"
        if refusal := self.refuses_workers if options.num_workers else self.refuses_no_workers:
            return f"the target refuses num_workers={options.num_workers}: {refusal}"
        return None

    def _why_not_this_argument(self, options: Options) -> str | None:
        # A factory with no batch_sampler may well do sums with its batch_size.
        parameter = "batch_sampler" if options.custom == UNBATCHED else options.custom
        if parameter != "nothing" and not self.names_itself(parameter):
            return f"the target takes no {parameter}"
        if options.custom in SAMPLERS and options.world_size > 1 and not self.is_told_its_rank:
            return "only its sampler tells the target its rank"
        return None

    @property
    def is_told_its_rank(self) -> bool:
        return "rank" in self.parameters

    def names_itself(self, parameter: str) -> bool:
        """What a factory takes only through `**kwargs`, it may well replace with its own."""
        return parameter in itertools.takewhile(ANY_KEYWORD.__ne__, self.parameters)

    def _needless(self, scenario: Scenario) -> list[str]:
        """The options that the scenario can be run without."""
        needless = {
            "batch_size": True,  # The checkers follow whatever size the target chooses.
            "world_size": self._dataset_splits_by_rank(scenario),
            "seed": (self.has_global_seed and scenario.probe.is_indexed)
            or scenario.has(steps.Save)
            or scenario.options.custom == "generator",
            "custom": True,
            "preset": self._preset_of(scenario) is not None,
        }
        return [name for name, is_needless in needless.items() if is_needless]

    def _why_not_this_dataset(self, scenario: Scenario) -> str | None:
        dataset = self.fitted(scenario).dataset
        if dataset.structure not in self.structures:
            return f"the target cannot batch {dataset.structure} samples"
        if (dataset.tensors or dataset.attached == "views") and not self.has_tensors:
            return "the target has no tensor type of its own"
        if dataset.structure == "array" and dataset.needs_text:
            return "the target cannot batch samples with a text leaf"
        if dataset.extra != "nothing" and "numpy" not in self.frameworks:
            return "the target's interpreter has no numpy"
        return missing_promise(scenario, self.contract)

    def _why_not_endless(self, scenario: Scenario) -> str | None:
        options, dataset = scenario.options, scenario.dataset
        shares = scenario.probe.worker_shares(self.fitted(scenario).dataset, options)
        if dataset.blank:
            return "a blank sample has no place in a stream that could be checked"
        if min(map(len, shares)) < (options.batch_size if options.drop_last else 1):
            return "an endless stream cannot be made of no batch"
        if (
            options.world_size > 1
            or dataset.epoch_aware
            or dataset.hooks
            or scenario.has(steps.Length)
            or options.custom != "nothing"
        ):
            return "an endless stream has no epochs to compare"
        return None

    def _why_not_these_steps(self, scenario: Scenario) -> str | None:
        if not self.can_close and scenario.has(steps.Close, steps.CloseSecond):
            return "neither the loader nor its iterator has close()"
        if scenario.has(steps.StopStart) and not self.contract.interruptible_start:
            return "its contract does not say that it may be stopped while it starts"
        if steps.StopStart("close") in scenario.steps and "close" not in self.methods:
            return "the loader has no close()"
        if self.contract.reuses_batches and scenario.keeps:
            return "its contract lets it overwrite a batch that the consumer keeps"
        for step in scenario.steps:
            if isinstance(step, steps.Evaluate) and not self._has_example(step.example):
                return "the example is not for this target"
            if not step.calls_are_optional and not set(step.calls) <= set(self.methods):
                calls = " and ".join(f"{name}()" for name in step.calls)
                return f"the loader has no {calls}{self._refusal_of(step.calls[0])}"
        if scenario.has(steps.Save) and not scenario.probe.has_an_order:
            return f"a position in a {scenario.probe.description} cannot be saved"
        if has_two_iterators(scenario.steps) and not self.allows_two_iterators(scenario):
            return "its contract does not say what two live iterators do"
        return None

    def _has_example(self, name: str) -> bool:
        needs = examples()[name].needs if name in examples() else ""
        has_a_default = self.names_itself(needs) and self.parameters[needs] != REQUIRED
        return needs == self.examples or (has_a_default and not self.own_adapter)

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
        is_taken_over = self.contract.ends_loudly and scenario.has(steps.Reuse)
        shares_workers = scenario.options.persistent_workers and not is_taken_over
        shared = shares_workers or scenario.probe.has_one_cursor
        return self.contract.independent_iterators and not shared and self.resets == "never"

    def to_json(self) -> dict[str, Any]:
        return dict(as_json(self))

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        return msgspec.convert(data, cls)
