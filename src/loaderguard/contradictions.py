"""Finds what makes a scenario impossible, or unable to check what it says."""

from . import steps
from .checkers.leaks import LEAST_CENSUSES
from .ordering import first_impossible
from .scenario import Dataset, Scenario, non_defaults


def contradiction(scenario: Scenario) -> str | None:
    """Why no loader could be expected to play this scenario."""
    return _in_steps(scenario) or _in_samples(scenario.dataset) or _in_options(scenario)


def _in_steps(scenario: Scenario) -> str | None:
    if impossible := first_impossible(scenario.steps):
        number, objection = impossible
        return f"step {number} ({scenario.steps[number - 1].name}) is impossible: {objection}"
    for number, step in enumerate(scenario.steps, 1):
        if isinstance(step, steps.Hold) and step.sample >= scenario.dataset.length:
            return f"step {number} (hold) is impossible: the dataset has no sample {step.sample}"
    if 0 < scenario.program.count(steps.Census()) < LEAST_CENSUSES:
        return f"steps: growth shows only over {LEAST_CENSUSES} census steps or more"
    return None


def _in_samples(dataset: Dataset) -> str | None:
    for name in ("slow", "failing", "exiting", "unpicklable", "sent_late"):
        if (last := max(getattr(dataset, name), default=-1)) >= dataset.length:
            return f"dataset.{name}: the dataset has no sample {last}"
    return None


def _in_options(scenario: Scenario) -> str | None:
    options, dataset = scenario.options, scenario.dataset
    for_workers = {"persistent_workers", "prefetch_factor", "multiprocessing_context"} & set(
        non_defaults(options)
    )
    if not options.num_workers and (for_workers or dataset.kind in ("chunks", "shards")):
        return (
            f"options.num_workers: must be 1 or more with {min(for_workers, default=dataset.kind)}"
        )
    if options.worker_type == "thread" and options.multiprocessing_context != "default":
        return "options.multiprocessing_context: is not for thread workers"
    if options.world_size > 1 and (dataset.kind != "map" or scenario.has(steps.Save)):
        return "options.world_size: needs a map-style dataset, and no save step"
    if options.shuffle and not dataset.length:
        return "options.shuffle: needs a dataset that is not empty"
    least = options.batch_size if dataset.kind == "chunks" else options.num_workers
    if options.buffer_size is not None and options.buffer_size < least:
        return f"options.buffer_size: must be at least {least} here"
    return None
