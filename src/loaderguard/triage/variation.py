"""A scenario with one condition taken away."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from .. import steps
from ..core.conditions import Condition
from ..core.options import Options, options_that
from ..judge.conditions import reads_after_the_end, unfinished_epochs
from ..scenario import Scenario
from ..steps.ordering import repaired

_NO_WORKERS = {name: getattr(Options, name) for name in options_that("needs_workers")}
_OPTIONS: dict[Condition, dict[str, Any]] = {
    Condition.NO_WORKERS: {"num_workers": 1, "worker_type": "default"},
    Condition.WORKERS: {"num_workers": 0, "worker_type": "default", **_NO_WORKERS},
    Condition.SEVERAL_WORKERS: {"num_workers": 1},
    Condition.THREADS: {"worker_type": "default"},
    Condition.PERSISTENT: {"persistent_workers": False},
    Condition.SPAWN: {"multiprocessing_context": "default"},
    Condition.SHUFFLE: {"shuffle": False},
    Condition.SEEDED: {"seed": None},
    Condition.TIMEOUT: {"timeout": None},
    Condition.DROP_LAST: {"drop_last": False},
    Condition.RANKS: {"world_size": 1},
    Condition.SMALL_PREFETCH: {"prefetch_factor": None},
    Condition.PIECES: {"buffer_size": None},
    Condition.OWN_SAMPLER: {"custom": "nothing"},
    Condition.UNBATCHED: {"custom": "nothing"},
    Condition.CALLBACK: {"custom": "nothing"},
    Condition.GENERATOR: {"custom": "nothing"},
    Condition.UNORDERED: {"custom": "nothing"},
}
_DATASET: dict[Condition, dict[str, Any]] = {
    Condition.ITERABLE: {"kind": "map", "shares": (), "rewinds": False, "ends_late": False},
    Condition.PIECES: {"kind": "map"},
    Condition.RAISES: {"failing": (), "error": "plain"},
    Condition.STOP_ITERATION: {"error": "plain"},
    Condition.TWO_ARGUMENTS: {"error": "plain"},
    Condition.UNPICKLABLE_ERROR: {"error": "plain"},
    Condition.UNPICKLABLE_SAMPLE: {"unpicklable": ()},
    Condition.TENSORS: {"tensors": False},
    Condition.SUBCLASS: {"structure": "default"},
    Condition.REWINDS: {"rewinds": False},
    Condition.EMPTY: {"length": 40},
    Condition.NEEDS_MODE: {"needs_mode": False},
    Condition.WORKER_DIES: {"exiting": ()},
    Condition.SLOW_READ: {"slow": ()},
    Condition.FAILED_START: {"pickling": "works"},
    Condition.BLANK: {"blank": ()},
    Condition.TEXT: {"structure": "default"},
    Condition.CACHED: {"cached": False},
    Condition.HOOK_RAISES: {"failing_hook": "none"},
    Condition.CALLBACK_RAISES: {"failing_hook": "none"},
    Condition.LATE_END: {"ends_late": False},
    Condition.NATIVE: {"native": ()},
    Condition.READ_COLLECTS: {"collecting": ()},
    Condition.HOOK_SHUFFLES: {"shuffles": "never"},
    Condition.UNREPEATABLE: {"shuffles": "never"},
    Condition.UNCOLLATED: {"attached": "nothing"},
    Condition.EXTRA_VALUES: {
        "extra": "nothing",
        "layout": "vector",
        "drawn": "",
        "structure": "default",
    },
    Condition.BATCHED_READS: {"batched": False},
    Condition.LARGE: {"array_bytes": 8, "text_bytes": 0},
}
_STEPS_TO_DROP: dict[Condition, Callable[[steps.Step], bool]] = {
    Condition.WORKER_DIES: lambda step: isinstance(step, steps.KillWorker),
    Condition.CTRL_C: lambda step: "SIGINT" in vars(step).values(),
    Condition.INTERRUPTED: lambda step: isinstance(step, steps.Interrupt),
    Condition.SIGTERM: lambda step: getattr(step, "signal", None) == "SIGTERM",
    Condition.KILLED: lambda step: isinstance(step, steps.Exit),
    Condition.TWO_ITERATORS: lambda step: getattr(step, "iterator", 0) == 1,
    Condition.LOADER_DROPPED: lambda step: isinstance(step, steps.DropLoader),
    Condition.STOPPED_START: lambda step: isinstance(step, steps.StopStart),
    Condition.TWO_LOADERS: lambda step: "second" in step.name or getattr(step, "iterator", 0) == 1,
    Condition.CLOSED_AND_KEPT: lambda step: isinstance(step, steps.SetAside),
    Condition.TIMEOUT: lambda step: isinstance(step, steps.TimeOut),
    Condition.FAILED_START: lambda step: isinstance(step, steps.FailStart),
    Condition.POOL_USED: lambda step: isinstance(step, steps.Compute),
    Condition.EDITED: lambda step: isinstance(step, steps.Edit),
    Condition.MANY_FILES: lambda step: step == steps.Crowd("files"),
    Condition.MANY_OBJECTS: lambda step: step == steps.Crowd("objects"),
    Condition.BUSY_THREAD: lambda step: step == steps.Crowd("thread"),
    Condition.FORK: lambda step: isinstance(step, steps.Fork),
    Condition.RESUMED: lambda step: isinstance(step, steps.Save | steps.Load),
    Condition.AFTER_RESUME: lambda step: isinstance(step, steps.Save | steps.Load),
    Condition.FULL_PREFETCH: lambda step: isinstance(step, steps.Fill),
    Condition.SLOW_READ: lambda step: isinstance(step, steps.Hold | steps.Release),
    Condition.RACE: lambda step: isinstance(step, steps.Delay),
}
_EPOCH = (steps.Iter(), steps.Finish())
_FLAGS = {Condition.CYCLE: "cycle", Condition.KEPT: "keep", Condition.WORKER_STUCK: "stuck"}


def without(condition: Condition, scenario: Scenario) -> Scenario | None:
    """The scenario without the condition, or None if it then makes no sense."""
    options = replace(scenario.options, **_OPTIONS.get(condition, {}))
    dataset = replace(scenario.dataset, **_DATASET.get(condition, {}))
    if condition is Condition.REMAINDER:
        # One batch more might take the bug away for another reason.
        whole = options.batch_size * len(scenario.probe.worker_shares(dataset, options))
        dataset = replace(dataset, length=dataset.length + -dataset.length % whole, shares=())
    listed = repaired(_steps_without(condition, list(scenario.steps)))
    varied = replace(scenario, steps=listed, options=options, dataset=dataset)
    if condition in (Condition.SEPARATE_RANKS, Condition.RANKS):
        varied = replace(varied, separate_ranks=False)
    is_the_same = varied == replace(scenario, steps=list(scenario.steps))
    return None if is_the_same or varied.contradiction() else varied


def _steps_without(condition: Condition, listed: list[steps.Step]) -> Iterable[steps.Step]:
    if condition in _STEPS_TO_DROP:
        return (step for step in listed if not _STEPS_TO_DROP[condition](step))
    if flag := _FLAGS.get(condition):
        return (replace(step, **{flag: False}) if hasattr(step, flag) else step for step in listed)
    if condition is Condition.NEW_PROCESS:
        anew = [steps.Break(), steps.DropLoader(), steps.Build(), steps.Load(), *_EPOCH]
        parts = (anew if step == steps.ResumeElsewhere() else [step] for step in listed)
        return (step for part in parts for step in part)
    if condition is Condition.ASKED_AGAIN:
        return (step for at, step in enumerate(listed) if at not in reads_after_the_end(listed))
    if condition is Condition.NEW_EPOCH:
        last = max(
            at for at, step in enumerate(listed) if isinstance(step, steps.Iter | steps.Reset)
        )
        return [*(step for step in listed[:last] if isinstance(step, steps.Hold)), *listed[last:]]
    if condition is Condition.UNFINISHED:
        for at, iterator in reversed(unfinished_epochs([*listed, steps.Exit()])):
            listed.insert(at, steps.Finish(iterator))
    return listed
