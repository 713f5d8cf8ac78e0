"""A scenario is data: loader options, a probe dataset and a list of steps."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, Callable, Container, Mapping, Sequence

from .core.errors import suggestion
from .core.fields import as_json, non_defaults
from .core.literals import is_literal
from .core.options import CALLBACKS, SAMPLERS, UNBATCHED, Options
from .core.values import DRAWN, are_values
from .datasets import dataset_kinds
from .datasets.base import Probe
from .datasets.spec import Dataset
from .steps import (
    Build,
    Census,
    Collect,
    Exit,
    Fork,
    Hold,
    Interrupt,
    ResumeElsewhere,
    Save,
    SetDatasetEpoch,
    Step,
    SupervisorStep,
    TimeOut,
)
from .steps.ordering import first_impossible, letting_go, state_after

__all__ = ["Dataset", "Options", "Scenario"]

_LARGEST_BATCH_GIB = 16


@dataclass(frozen=True)
class Scenario:
    name: str
    steps: Sequence[Step]
    options: Options = field(default_factory=Options)
    dataset: Dataset = field(default_factory=Dataset)
    leak_check: bool = False
    """The steps are run again and again, each time on a new loader, and resources counted."""
    needs_background: bool = False
    """A pass counts only if a sample was read off the consumer's thread, even with no workers."""
    own_options: Mapping[str, str] = field(default_factory=dict)
    """Keywords of the target's own, each with its value as a Python literal."""
    separate_ranks: bool = False
    """Each rank is a new interpreter with a hash seed of its own, and not a fork of one program."""

    @property
    def program(self) -> list[Step]:
        """The steps as they are run and numbered: from the build, as step 0, to an ending."""
        body = list(self.steps)
        ending = body.pop() if body and isinstance(body[-1], Exit) else Exit()
        if not self.leak_check:
            return [Build(), *body, ending]
        cycle = [Build(), *body, *letting_go(state_after(body))]
        return [*[*cycle * 3, Collect(), Census()] * Census.LEAST, ending]

    @property
    def ranks(self) -> list[range]:
        """The numbers of each rank's steps, if the ranks run at the same time.

        They are where each has one build, and no step acts on the program as a whole.
        """
        program, world_size = self.program, self.options.world_size
        builds = [at for at, step in enumerate(program) if isinstance(step, Build)]
        of_the_program = (SupervisorStep, Interrupt, TimeOut, Fork, Exit)
        needs_one_program = any(isinstance(step, of_the_program) for step in self.steps)
        if world_size == 1 or len(builds) != world_size or needs_one_program:
            return []
        return [range(*bounds) for bounds in zip(builds, [*builds[1:], len(program) - 1])]

    @property
    def probe(self) -> type[Probe]:
        """The class of its kind of dataset."""
        return dataset_kinds()[self.dataset.kind]

    @property
    def bytes_at_once(self) -> int:
        """The size of the samples that any loader has to hold at the same time."""
        dataset = self.dataset
        ahead = self.probe.unavoidable_read_ahead(dataset, self.options)
        samples = min(dataset.length, max(self.options.batch_size, ahead))
        return samples * (dataset.array_bytes + dataset.text_bytes)

    @property
    def keeps(self) -> bool:
        return any(getattr(step, "keep", False) for step in self.steps)

    @property
    def is_killed(self) -> bool:
        return Exit("SIGKILL") in self.steps or Exit("SIGTERM") in self.steps

    def has(self, *kinds: type[Step]) -> bool:
        return any(isinstance(step, kinds) for step in self.steps)

    def across(self, *changes: dict[str, Any]) -> list[Scenario]:
        """One copy for each change of options, named after it."""
        copies = [replace(self.options, **change) for change in changes]
        return [
            replace(self, name=f"{self.name}[{options.label}]", options=options)
            for options in copies
        ]

    def sets_epoch_on_dataset(self, supported: Container[str]) -> bool:
        """Whether a `set_epoch` on the dataset itself must show, as each epoch has new workers."""
        has_the_choice = "persistent_workers" in supported
        return self.dataset.epoch_aware and has_the_choice and not self.options.persistent_workers

    def contradiction(self) -> str | None:
        """Why no loader could be expected to run this scenario."""
        return _in_steps(self) or _in_dataset(self.dataset) or _in_options(self) or _in_custom(self)

    def to_json(self, *, with_defaults: bool = True) -> dict[str, Any]:
        fields_of: Callable[[Any], Any] = as_json if with_defaults else non_defaults
        return {
            "name": self.name,
            "options": fields_of(self.options),
            "dataset": fields_of(self.dataset),
            "leak_check": self.leak_check,
            "needs_background": self.needs_background,
            **({"own_options": dict(self.own_options)} if self.own_options else {}),
            **({"separate_ranks": True} if self.separate_ranks else {}),
            "steps": [step.to_json() for step in self.steps],
        }

    @staticmethod
    def from_json(data: dict[str, Any]) -> Scenario:
        """For data that `to_json` wrote. Nothing is checked."""
        dataset: Any = {
            k: tuple(v) if isinstance(v, list) else v for k, v in data["dataset"].items()
        }
        steps = [Step.from_json(step) for step in data["steps"]]
        options = Options(**data["options"])
        flags = data["leak_check"], data.get("needs_background", False)
        later = dict(data.get("own_options", {})), data.get("separate_ranks", False)
        return Scenario(data["name"], steps, options, Dataset(**dataset), *flags, *later)


def _in_steps(scenario: Scenario) -> str | None:
    impossible = first_impossible(scenario.steps)
    if impossible:
        number, objection = impossible
        return f"step {number} ({scenario.steps[number - 1].name}) is impossible: {objection}"
    for number, step in enumerate(scenario.steps, 1):
        if isinstance(step, Hold) and step.sample >= scenario.dataset.length:
            return f"step {number} (hold) is impossible: the dataset has no sample {step.sample}"
    if 0 < scenario.program.count(Census()) < Census.LEAST:
        return f"steps: growth shows only over {Census.LEAST} census steps or more"
    options = scenario.options
    if options.world_size > 1 and scenario.has(Save) and not scenario.ranks:
        return "options.world_size: with a save step, each rank must have one build"
    if scenario.separate_ranks and not scenario.ranks:
        return "separate_ranks: needs options.world_size, and one build for each rank"
    if scenario.has(TimeOut) and options.timeout is None:
        return "options.timeout: is needed for a time-out step"
    if scenario.has(SetDatasetEpoch) and not scenario.dataset.has_set_epoch:
        return "steps: set-dataset-epoch needs a dataset that has set_epoch"
    if scenario.has(ResumeElsewhere) and (scenario.leak_check or options.world_size > 1):
        return "steps: resume-elsewhere is not for ranks or a leak check"
    return None


def _in_dataset(dataset: Dataset) -> str | None:
    if dataset.kind not in dataset_kinds():
        kinds = ", ".join(dataset_kinds())
        return f"dataset.kind: must be one of {kinds}.{suggestion(dataset.kind, dataset_kinds())}"
    for name, samples in dataset.special_samples.items():
        if max(samples, default=-1) >= dataset.length:
            return f"dataset.{name}: the dataset has no sample {max(samples)}"
    if dataset.failing_hook not in ("none", "callback") and not dataset.hooks:
        return "dataset.failing_hook: needs dataset.hooks"
    if dataset.extra != "nothing" and dataset.structure != "dict":
        return "dataset.structure: must be dict, for an extra value"
    if dataset.extra == DRAWN and not are_values(dataset.drawn):
        return "dataset.drawn: must be a list of numbers, texts, containers or arrays, as a literal"
    if dataset.batched and dataset.kind != "map":
        return "dataset.kind: must be map, for batched reads"
    has_passes = dataset.counts_epochs or dataset.shuffles == "each-pass"
    if (has_passes or dataset.has_finally == "pass") and dataset.kind != "iterable":
        return "dataset.kind: must be iterable, for what is to happen in each pass"
    return None


def _in_options(scenario: Scenario) -> str | None:
    options, probe = scenario.options, scenario.probe
    for_workers = options.needs_workers
    if not options.num_workers and (for_workers or probe.needs_workers):
        return f"options.num_workers: must be 1 or more with {min(for_workers, default=probe.kind)}"
    if options.worker_type == "thread" and options.multiprocessing_context != "default":
        return "options.multiprocessing_context: is not for thread workers"
    for name, value in scenario.own_options.items():
        if not (name.isidentifier() and is_literal(value)):
            return f"own_options: {name[:60]!r} must be a name, and its value a Python literal"
    if options.drop_last and scenario.dataset.blank:
        return "options.drop_last: is not for a dataset with blank samples, which may be left out"
    if options.shuffle and not scenario.dataset.length:
        return "options.shuffle: needs a dataset that is not empty"
    if scenario.bytes_at_once >> 30 >= _LARGEST_BATCH_GIB:
        size = f"{scenario.bytes_at_once >> 30} GiB, and must be under {_LARGEST_BATCH_GIB}"
        return (
            f"options.batch_size: with the dataset's array_bytes and text_bytes a batch is {size}"
        )
    least = probe.least_buffer_size(options)
    if options.buffer_size is not None and options.buffer_size < least:
        return f"options.buffer_size: must be at least {least} here"
    return None


def _in_custom(scenario: Scenario) -> str | None:
    options = scenario.options
    if options.custom in ("worker_init_fn", "in_order") and not options.num_workers:
        return f"options.num_workers: must be 1 or more with {options.custom}"
    if scenario.dataset.failing_hook == "callback" and options.custom not in CALLBACKS:
        return "options.custom: must be collate_fn or worker_init_fn, for a callback that fails"
    if options.custom == "generator" and (options.seed is None or options.world_size > 1):
        return "options.custom: a generator needs options.seed, and is not for ranks"
    has_an_order_already = options.shuffle or not scenario.probe.is_indexed
    if options.custom in SAMPLERS and (has_an_order_already or scenario.dataset.failing):
        return "options.custom: a sampler is not for shuffle, a stream or a failing sample"
    if options.custom == "batch_sampler" and options.drop_last:
        return "options.drop_last: is not for a batch_sampler"
    if options.custom == UNBATCHED and (options.batch_size > 1 or options.drop_last):
        return "options.custom: unbatched needs a batch_size of 1, and is not for drop_last"
    return None
