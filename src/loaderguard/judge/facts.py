"""What a history says about a loader's behaviour, leaving out what timing or luck may decide."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from .. import steps
from ..core.aspects import ASPECTS, Log, delivered, entries
from ..core.descriptions import shortened
from ..findings import Finding
from ..protocol import events
from ..scenario import Scenario
from .history import GaveUp, History, Idle, Observation

IN_THE_BACKGROUND = "in the background"
"""This fact is no aspect. It says that the run may have had races."""
_TAKING = (steps.Next, steps.Finish)
_LETTING_GO = (steps.Break, steps.DropLoader, steps.Close, steps.Collect)
_IN_WHOLE_EPOCHS = (
    *(steps.Iter, steps.Finish, steps.Break, steps.Build, steps.DropLoader),
    *(steps.Length, steps.SetEpoch, steps.SetDatasetEpoch, steps.Seed),
)
_PLAIN = (*_IN_WHOLE_EPOCHS, *_TAKING, *_LETTING_GO, steps.Reset, steps.Save, steps.Load)
_DRAWS = ("random-draws", "numpy-draws", "framework-draws")
_MOST_BYTES, _MOST_SAMPLES = 1 << 16, 1000
_LEAST_SAMPLES, _LEAST_BATCHES = 8, 5
"""With fewer, two unseeded shuffles may well agree."""


def case_in(scenario: Scenario) -> Scenario | None:
    """The start of a scenario that facts are taken from: up to its first provocation, or `Fill`."""
    dataset, options = scenario.dataset, scenario.options
    is_racy = dataset.exiting or dataset.sent_late or dataset.unpicklable or options.timeout
    is_racy = is_racy or dataset.pickling != "works" or dataset.failing_hook != "none"
    is_racy = is_racy or options.custom == "in_order"
    is_costly = dataset.native or dataset.array_bytes + dataset.text_bytes > _MOST_BYTES
    is_costly = is_costly or options.multiprocessing_context != "default" or scenario.separate_ranks
    if is_racy or is_costly:
        return None
    plain = list(itertools.takewhile(lambda step: type(step) in _PLAIN, scenario.steps))
    following = next(iter(scenario.steps[len(plain) :]), None)
    is_in_the_first_epoch = list(map(type, plain)) in ([steps.Iter], [steps.Iter, steps.Next])
    if isinstance(following, steps.Evaluate) and not plain:
        plain = [following]
    elif isinstance(following, steps.Fill) and is_in_the_first_epoch:
        plain.append(following)
    else:
        while plain and not isinstance(plain[-1], _TAKING):
            plain.pop()
        if not plain or dataset.length > _MOST_SAMPLES:
            return None
    return replace(scenario, steps=plain, leak_check=False, needs_background=False)


def facts_in(history: History, findings: Sequence[Finding]) -> dict[str, str]:
    """The words for each aspect. There are none if something went wrong within the case."""
    case = case_in(history.scenario)
    if case is None or history.last_step <= len(case.steps):
        return {}
    seen = [event for event in history.events if 0 <= event.step <= len(case.steps)]
    is_disturbed = any(isinstance(event, Observation | GaveUp) for event in seen)
    if is_disturbed or any(finding.step <= len(case.steps) for finding in findings):
        return {}
    if evaluated := history.first(events.Evaluated):
        return {"examples": shortened(evaluated.outcome)}
    idle = next((at for at, event in enumerate(seen) if isinstance(event, Idle)), len(seen))
    log = list(_log_of(history, seen[: idle + 1]))
    words = {name: ASPECTS[name].of(log) for name in _aspects_of(case, history, log)}
    if any(place != "the consumer" for _, place, _, _ in entries(log, "read")):
        words[IN_THE_BACKGROUND] = "yes"
    return {name: shortened(text) for name, text in words.items() if text}


def _aspects_of(case: Scenario, history: History, log: Log) -> Iterator[str]:
    dataset, capabilities = case.dataset, history.capabilities
    if entries(log, "idle"):
        yield from ("read-ahead", "processes", "threads", "descriptors")
    may_vary = case.options.shuffle or not capabilities.has_a_fixed_order(case)
    if may_vary and dataset.has_odd_samples:  # What is in a batch then decides how it is collated.
        return
    yield from ("types", "values")
    if case.has(steps.Length):
        yield "length"
    reads_all = not (case.options.drop_last or case.has(steps.Next))
    if (dataset.failing or dataset.may_be_refused) and (reads_all or not may_vary):
        yield "errors"
    samples, batches = set(delivered(log)), len(entries(log, "batch"))
    is_too_short = len(samples) < _LEAST_SAMPLES or batches < _LEAST_BATCHES
    if (may_vary and is_too_short) or capabilities.contract.endless or not samples:
        return
    if may_vary or _is_open_to_the_loader(case, history):
        yield "order"
    if _has_only_whole_epochs(case) and not (dataset.failing or dataset.has_odd_samples):
        yield from _aspects_of_reads(case, log)


def _aspects_of_reads(case: Scenario, log: Log) -> Iterator[str]:
    places = {place for _, place, _, _ in entries(log, "read")}
    has_processes = any("process" in place for place in places)
    yield "calls"
    # A loader that chooses its own number of workers may go by the machine's cores.
    if case.options.num_workers or not has_processes:
        yield from _DRAWS
    if case.options.num_workers and has_processes:
        yield "workers"
    # A loader may read all of the next epoch ahead, which must not pass for twice the reads.
    epochs, loaders = len(entries(log, "epoch")), case.program.count(steps.Build())
    if places - {"the consumer"} and epochs >= 2 * loaders:
        yield "reads"


def _is_open_to_the_loader(case: Scenario, history: History) -> bool:
    """Elsewhere the laws allow only one order, which need not be stored."""
    options, dataset = case.options, case.dataset
    takes_a_size = "batch_size" in history.capabilities.options_for(case)
    has_streams = not case.probe.is_indexed and options.num_workers > 1
    has_faults = bool(dataset.failing or dataset.blank)
    return has_streams or has_faults or options.world_size > 1 or not takes_a_size


def _has_only_whole_epochs(case: Scenario) -> bool:
    kinds = list(map(type, case.steps))
    is_finished = all(b is steps.Finish for a, b in itertools.pairwise(kinds) if a is steps.Iter)
    return is_finished and set(kinds).issubset(_IN_WHOLE_EPOCHS)


def _log_of(history: History, seen: Sequence[events.Event]) -> Iterator[tuple[Any, ...]]:
    for event in seen:
        match event:
            case events.StepBegan() if history.program[event.step].starts_epoch:
                yield ("epoch",)
            case events.Batch():
                yield "batch", event.samples, event.form
            case events.ValuesSeen():
                yield "values", event.arrived
            case events.Raised():
                yield "error", event.message
            case events.Read():
                read = "read", event.sample, _place_of(event, history), event.pid, event.draws
                yield from [read] * event.stands_for
            case events.HookCalled() | events.EpochSet():
                place = "a worker process" if history.is_in_a_child(event) else "the program"
                yield "call", getattr(event, "name", "set_epoch"), place, event.pid
            case events.LengthGiven():
                yield "length", event.batches
            case Idle():
                counts = {"threads": event.threads, "descriptors": event.descriptors}
                size = history.scenario.options.batch_size
                yield "idle", {**counts, "processes": event.children, "batch_size": size}


def _place_of(read: events.Read, history: History) -> str:
    if history.is_in_a_child(read):
        return "a forked process" if read.in_a_fork else "a spawned process"
    return "a thread" if history.is_in_background(read) else "the consumer"
