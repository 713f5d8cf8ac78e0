"""Arguments whose effect shows only in a scenario that is made for them."""

from ..core.options import CALLBACKS, MOST_PRESETS, SAMPLERS, UNBATCHED
from ..regression import EPOCH, Family
from ..scenario import Scenario
from ..steps import Break, Fill, Finish, Hold, Iter, Length, Next, Release
from .sizes import for_each_rank
from .space import BOTH, KINDS, WORKERS, Point, Sweep, scenario_at


def _custom(point: Point) -> Scenario | None:
    if point["custom"] == "__getitems__":
        return scenario_at(point, EPOCH * 2, batch_size=2, custom="nothing", batched=True)
    return scenario_at(point, EPOCH * 2, batch_size=2)


def _failing(point: Point) -> Scenario | None:
    return scenario_at(point, EPOCH, length=5, batch_size=2, failing_hook="callback")


def _paced(point: Point) -> Scenario | None:
    if point["argument"] == "in_order":
        steps = [Hold(0), Iter(), Fill(), Next(), Release(), Finish()]
        return scenario_at(point, steps, length=8, batch_size=2, custom="in_order")
    factor = 1 if point["argument"] == "little_prefetch" else 40
    steps = [Iter(), Next(), Fill(), Finish()]
    return scenario_at(point, steps, length=50, batch_size=1, prefetch_factor=factor)


def _seeded(point: Point) -> Scenario | None:
    """With no ranks, three loaders get the seed, the seed again, and the next one."""
    if point["custom"] == "generator" and not (point["shuffle"] or point["num_workers"]):
        return None
    loaders = point["world_size"] if point["world_size"] > 1 else 3
    return scenario_at(point, for_each_rank([*EPOCH], loaders), length=24, draws=True)


def _sampling(point: Point) -> Scenario | None:
    is_unbatched = point["custom"] == UNBATCHED
    if not is_unbatched and point["world_size"] == 1:
        return None  # `sweep_arguments` has these.
    steps = for_each_rank([*EPOCH * 2], point["world_size"])
    return scenario_at(point, steps, batch_size=1 if is_unbatched else 2)


def _seeded_ranks(point: Point) -> Scenario | None:
    """The last of five loaders is rank 0 with the next seed.

    No epoch is finished, as ranks that run in turn have no group to share it out in.
    """
    steps = for_each_rank([Iter(), Next(5), Break()], 5)
    return scenario_at(point, steps, length=64, shuffle=True, world_size=2)


def _preset(point: Point) -> Scenario | None:
    """Two ranks can halve a batch, and the longer dataset leaves a remainder for `len()`."""
    counted = [Length()] if point["kind"] == "map" and point["length"] % 4 else []
    if point["world_size"] > 1 and point["num_workers"]:
        return None
    steps = for_each_rank([*counted, *EPOCH * 2], point["world_size"])
    return scenario_at(point, steps, batch_size=4)


ARGUMENTS = Sweep(
    "sweep_arguments",
    Family.DELIVERY,
    "A sampler, batch_sampler, collate_fn, worker_init_fn or __getitems__ is used",
    {
        "custom": (*SAMPLERS, *CALLBACKS, "in_order", "__getitems__"),
        "length": (5, 1, 6),
        **KINDS,
        "drop_last": BOTH,
        **WORKERS,
    },
    _custom,
    budget=40,
)
FAILING_CALLBACKS = Sweep(
    "sweep_failing_callbacks",
    Family.ERRORS,
    "An error in collate_fn or worker_init_fn reaches the consumer",
    {"custom": CALLBACKS, **KINDS, **WORKERS, "num_workers": (2, 0)},
    _failing,
    budget=9,
)
PREFETCH = Sweep(
    "sweep_prefetch",
    Family.FLOW_CONTROL,
    "prefetch_factor sets the read-ahead, and in_order=False lets a batch overtake",
    {
        "argument": ("little_prefetch", "much_prefetch", "in_order"),
        "num_workers": (2,),
        "worker_type": WORKERS["worker_type"],
    },
    _paced,
    budget=10,
)
PRESETS = Sweep(
    "sweep_presets",
    Family.DELIVERY,
    "Two epochs under each set of the target's own options that its adapter lists",
    {
        "preset": tuple(range(1, MOST_PRESETS + 1)),
        "length": (16, 19),
        "world_size": (1, 2),
        **KINDS,
        "num_workers": (0, 2),
    },
    _preset,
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
        "custom": ("nothing", "generator"),
    },
    _seeded,
    budget=40,
)
SAMPLING = Sweep(
    "sweep_sampling",
    Family.SHARDING,
    "batch_size=None, and the program's own sampler or batch_sampler shared among ranks",
    {
        "custom": (UNBATCHED, *SAMPLERS),
        "length": (5, 1, 8),
        "world_size": (1, 2),
        **KINDS,
        "shuffle": BOTH,
        "num_workers": (0, 2),
    },
    _sampling,
    budget=13,
)
RANK_SEEDS = Sweep(
    "sweep_rank_seeds",
    Family.RNG,
    "Another seed gives a rank another order",
    {"seed": (0, 7), "num_workers": (0, 1)},
    _seeded_ranks,
    budget=0,
)
