"""The order in which to play scenarios, so that no long one is left for the end of a run."""

from .. import steps
from ..scenario import Scenario

_NEW_WORKERS = (steps.Build, steps.Iter, steps.Reset, steps.Fork)
_FAULT_COST = 20
_SPAWN_COST = 10


def expected_cost(scenario: Scenario) -> float:
    """A guess, in starts of a forked worker, which are most of what a play costs.

    A fault counts too. It may well end in a hang, whose confirmation should begin early.
    """
    options, dataset, program = scenario.options, scenario.dataset, scenario.program
    starts = sum(isinstance(step, _NEW_WORKERS) for step in program) * max(1, options.num_workers)
    if options.multiprocessing_context in ("spawn", "forkserver"):
        starts *= _SPAWN_COST
    has_a_fault = (
        scenario.has(steps.KillWorker, steps.Signal, steps.Census, steps.Interrupt, steps.TimeOut)
        or any(isinstance(step, steps.Hold) and step.stuck for step in program)
        or any(isinstance(step, steps.Exit) and step.status < 0 for step in program)
        or any((dataset.failing, dataset.exiting, dataset.unsendable))
    )
    return starts + _FAULT_COST * has_a_fault
