"""Arguments whose effect shows only in a scenario that is made for them."""

from ..core.options import CALLBACKS, SAMPLERS
from ..regression import EPOCH, Family
from ..scenario import Scenario
from .sizes import for_each_rank
from .space import BOTH, KINDS, WORKERS, Point, Sweep, scenario_at


def _custom(point: Point) -> Scenario | None:
    return scenario_at(point, EPOCH * 2, batch_size=2)


def _seeded(point: Point) -> Scenario | None:
    """With no ranks, three loaders get the seed, the seed again, and the next one."""
    loaders = point["world_size"] if point["world_size"] > 1 else 3
    return scenario_at(point, for_each_rank([*EPOCH], loaders), length=24, draws=True)


ARGUMENTS = Sweep(
    "sweep_arguments",
    Family.DELIVERY,
    "A sampler, batch_sampler, collate_fn or worker_init_fn is used",
    {"custom": (*SAMPLERS, *CALLBACKS), "length": (5, 1, 6), **KINDS, "drop_last": BOTH, **WORKERS},
    _custom,
    budget=40,
)
SEEDS = Sweep(
    "sweep_seeds",
    Family.RNG,
    "Orders and draws follow the seed, and draws differ from rank to rank",
    {
        "seed": (0, 1, (1 << 30) - 1),
        "world_size": (1, 2),
        **KINDS,
        "shuffle": BOTH,
        "num_workers": (0, 1, 2),
    },
    _seeded,
    budget=40,
)
