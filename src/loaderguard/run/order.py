"""What a play will cost, so that no long one is left for the end of a run."""

from .. import steps
from ..scenario import Scenario

_NEW_WORKERS = (steps.Iter, steps.Reset, steps.Fork)
_FAULT_COST = 20
_SPAWN_COST = 10


def expected_cost(scenario: Scenario) -> float:
    """A guess, in starts of a forked worker, which are most of what a play costs.

    A fault counts too. It may well end in a hang, whose confirmation should begin early.
    """
    dataset, program = scenario.dataset, scenario.program
    has_a_fault = (
        scenario.has(steps.KillWorker, steps.Signal, steps.Census, steps.Interrupt, steps.TimeOut)
        or any(isinstance(step, steps.Hold) and step.stuck for step in program)
        or any(isinstance(step, steps.Exit) and step.status < 0 for step in program)
        or any((dataset.failing, dataset.exiting, dataset.unsendable))
    )
    return worker_starts(scenario, _SPAWN_COST) + _FAULT_COST * has_a_fault


def worker_starts(scenario: Scenario, for_each_spawn: int) -> int:
    """How many forked workers it may start, or as many as would take as long."""
    options = scenario.options
    occasions = sum(isinstance(step, _NEW_WORKERS) for step in scenario.program)
    spawns = options.multiprocessing_context in ("spawn", "forkserver")
    return occasions * options.num_workers * (for_each_spawn if spawns else 1)


def is_about_the_exit(scenario: Scenario) -> bool:
    """A leak check also looks at the shared memory that is left after the exit."""
    return scenario.has(steps.Exit) or scenario.leak_check
