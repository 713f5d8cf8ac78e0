"""Cases that are there for a baseline's record. The laws have little to say about them."""

from ..core.examples import examples
from ..regression import EPOCH, Family
from ..scenario import Scenario
from ..steps import Build, DropLoader, Evaluate, Seed
from .space import BOTH, KINDS, WORKERS, Point, Sweep, scenario_at


def _seeded_program(point: Point) -> Scenario | None:
    if not (point["shuffle"] or point["draws"]):
        return None
    return scenario_at(point, [DropLoader(), Seed(), Build(), *EPOCH * 2], length=12, batch_size=2)


GLOBAL_SEEDS = Sweep(
    "sweep_global_seeds",
    Family.RNG,
    "Orders and draws in a program that has seeded its global generators",
    {"shuffle": (True, False), "draws": BOTH, **KINDS, **WORKERS},
    _seeded_program,
    budget=30,
)
EXAMPLES = Sweep(
    "sweep_examples",
    Family.DELIVERY,
    "Calls to the framework's samplers, collation and arguments",
    {"example": tuple(examples())},
    lambda point: scenario_at(point, [Evaluate(point["example"])]),
)
