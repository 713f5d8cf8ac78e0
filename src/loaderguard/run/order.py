"""What a run of a scenario will cost. `check` orders its scenarios by it, and `fuzz` chooses."""

from .. import steps
from ..judge.conditions import conditions_at
from ..judge.severity import is_uncommon
from ..scenario import Scenario

# These costs are in starts of a forked worker, as measured on PyTorch.
_RUN_COST, _WHOLE_EXIT_COST, _SPAWN_COST, _BATCH_COST = 1, 4, 40, 0.05
_HEAD_START_OF_A_FAULT = 20
_CHEAP, _FIRST = 6, 1e9
_NEW_WORKERS = (steps.Iter, steps.Reset, steps.Fork)


def expected_cost(scenario: Scenario) -> float:
    options, program = scenario.options, scenario.program
    starts = options.num_workers * sum(isinstance(step, _NEW_WORKERS) for step in program)
    spawns = options.multiprocessing_context in ("spawn", "forkserver")
    per_epoch = scenario.dataset.length / options.batch_size
    batches = sum(
        per_epoch if isinstance(step, steps.Finish) else min(per_epoch, step.batches)
        for step in program
        if isinstance(step, steps.Next | steps.Finish)
    )
    return (
        _RUN_COST
        + starts * (_SPAWN_COST if spawns else 1)
        + (_WHOLE_EXIT_COST if is_about_the_exit(scenario) else 0)
        + batches * _BATCH_COST
    )


def priority(scenario: Scenario) -> float:
    """The cheapest scenarios go first, and of those the everyday ones, to show bugs soon.

    Of the rest, no long one may be left for the end. Nor may a fault, whose hang is confirmed.
    """
    dataset, program, cost = scenario.dataset, scenario.program, expected_cost(scenario)
    conditions = [condition.value for condition in conditions_at(scenario, len(program) - 1)]
    weighted = 2 * cost if is_uncommon(conditions) else cost
    if weighted <= _CHEAP:
        return _FIRST - weighted
    has_a_fault = (
        scenario.has(steps.KillWorker, steps.Signal, steps.Census, steps.Interrupt, steps.TimeOut)
        or any(isinstance(step, steps.Hold) and step.stuck for step in program)
        or any(isinstance(step, steps.Exit) and step.status < 0 for step in program)
        or any((dataset.failing, dataset.exiting, dataset.unsendable))
    )
    return cost + (_HEAD_START_OF_A_FAULT if has_a_fault else 0)


def is_about_the_exit(scenario: Scenario) -> bool:
    """A leak check also looks at the shared memory that is left after the exit."""
    return scenario.has(steps.Exit) or scenario.leak_check
