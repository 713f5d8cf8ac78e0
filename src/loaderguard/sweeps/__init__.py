"""Sweeps: small spaces of ordinary scenarios, of which every point is tried."""

from ..scenario import Scenario
from . import arguments, positions, preemptions, recorded, sequences, sizes, surroundings, values
from .space import Sweep

SWEEPS: tuple[Sweep, ...] = (
    *(sizes.SIZES, sizes.SHARES),
    *(positions.BREAKS, positions.ERRORS, positions.RESUMES, positions.RESTARTS),
    positions.LONG_RUNS,
    sequences.CALLS,
    *(values.VALUES, values.EDITS),
    *(arguments.ARGUMENTS, arguments.FAILING_CALLBACKS, arguments.SAMPLING, arguments.PREFETCH),
    *(arguments.PRESETS, arguments.SEEDS, arguments.RANK_SEEDS),
    *(
        surroundings.INTERPRETERS,
        surroundings.RANK_LEAKS,
        surroundings.HOSTS,
        surroundings.TWO_LOADERS,
    ),
    *(recorded.GLOBAL_SEEDS, recorded.EXAMPLES),
    preemptions.PREEMPTIONS,
)


def case_with_id(scenario_id: str) -> Scenario | None:
    name, _, case = scenario_id.partition("/")
    return next((sweep.case_named(case) for sweep in SWEEPS if sweep.name == name), None)
