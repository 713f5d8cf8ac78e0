"""Each event at every position of the first two epochs, and deep in a long one."""

from ..regression import EPOCH, Family
from ..scenario import Scenario
from ..steps import (
    Break,
    Build,
    Close,
    DropLoader,
    Finish,
    Iter,
    Load,
    Next,
    Reset,
    Save,
    SetEpoch,
    Step,
)
from .space import BOTH, KINDS, WORKERS, Point, Sweep, scenario_at

_END = "end"
_LENGTH, _BATCHES = 9, 5
_POSITIONS = {"batches": (1, 0, *range(2, _BATCHES + 1), _END), "epoch": (0, 1)}
"""An epoch of batches of two has ended only once it has been asked for a sixth."""
_ANEW = [DropLoader(), Build()]
_LEAVING: dict[str, list[Step]] = {
    "break": [Break(), Iter()],
    "reset": [Reset()],
    "close": [Close(), Break(), *_ANEW, Iter()],
}


def _into_an_epoch(batches: int | str) -> list[Step]:
    if isinstance(batches, str):
        return [Iter(), Finish()]
    return [Iter(), Next(batches)] if batches else [Iter()]


def _leave(point: Point, length: int = _LENGTH) -> Scenario | None:
    before = [*EPOCH * point["epoch"], *_into_an_epoch(point["batches"])]
    steps = [*before, *_LEAVING[point["by"]], Finish()]
    return scenario_at(point, steps, batch_size=2, length=length)


def _fail(point: Point) -> Scenario | None:
    """The second `Finish` asks for what comes after the error."""
    epoch = [Iter(), Finish(), Finish(), Break()]
    return scenario_at(point, epoch * 2, length=7, failing=(point["sample"],))


def _resume(point: Point, length: int = _LENGTH) -> Scenario | None:
    """The run that saved goes on, and the resumed one must equal it."""
    epoch, batches = point["epoch"], point["batches"]
    # Once an epoch has no batch left, loaders differ on which number comes next.
    is_numbered = point["shuffle"] and batches != _END and 2 * batches < length - 1

    def numbered(number: int) -> list[Step]:
        return [SetEpoch(number)] if is_numbered else []

    before = [*[*numbered(0), *EPOCH] * epoch, *numbered(epoch), *_into_an_epoch(batches)]
    next_epoch = [*numbered(epoch + 1), *EPOCH]
    rest = [*([] if batches == _END else [Finish()]), Break(), *next_epoch * is_numbered]
    resumed = [*_ANEW * point["new_loader"], Load(), *numbered(epoch), *EPOCH, *next_epoch]
    seed = 5 if point["shuffle"] else None
    steps = [*before, Save(), *rest, *resumed]
    return scenario_at(point, steps, batch_size=2, length=length, seed=seed)


def _restarts(point: Point) -> Scenario | None:
    """The run is resumed, saved again some batches later, and resumed once more."""
    first, second = point["batches"], point["then"]
    if first + second >= _BATCHES:
        return None
    restart = [Save(), Break(), *_ANEW * point["new_loader"], Load()]
    steps = [*_into_an_epoch(first), *restart, *_into_an_epoch(second), *restart, *EPOCH]
    seed = 5 if point["shuffle"] else None
    return scenario_at(point, steps, batch_size=2, length=_LENGTH, seed=seed)


def _long_run(point: Point) -> Scenario | None:
    make = _resume if point["by"] == "resume" else _leave
    return make({**point, "epoch": 0, "new_loader": True}, length=2 * point["batches"] + 71)


BREAKS = Sweep(
    "sweep_breaks",
    Family.RESET_EPOCH,
    "A break, a reset or a close after each batch",
    {**_POSITIONS, "by": tuple(_LEAVING), **KINDS, "shuffle": BOTH, **WORKERS},
    _leave,
)
ERRORS = Sweep(
    "sweep_errors",
    Family.ERRORS,
    "Each sample fails in turn",
    {"sample": (2, 0, 1, 3, 4, 5, 6), "batch_size": (2, 1, 3), **KINDS, **WORKERS},
    _fail,
    budget=40,
)
RESUMES = Sweep(
    "sweep_resumes",
    Family.RESUME,
    "A save after each batch, and a resume from there",
    {
        **_POSITIONS,
        "new_loader": (True, False),
        **KINDS,
        "shuffle": BOTH,
        "drop_last": BOTH,
        **WORKERS,
    },
    _resume,
    budget=170,
)
RESTARTS = Sweep(
    "sweep_restarts",
    Family.RESUME,
    "Two resumes in one epoch, after each pair of batches",
    {
        "batches": tuple(range(1, _BATCHES)),
        "then": (1, 0, *range(2, _BATCHES - 1)),
        "new_loader": (True, False),
        **KINDS,
        "shuffle": BOTH,
        "num_workers": (0, 2),
    },
    _restarts,
    budget=130,
)
LONG_RUNS = Sweep(
    "sweep_long_runs",
    Family.DELIVERY,
    "A break or a resume at the edges of windows and buffers",
    {
        "batches": (17, 32, 65, 100, 129, 256),
        "by": ("break", "resume"),
        **KINDS,
        "shuffle": BOTH,
        "num_workers": (0, 2),
    },
    _long_run,
    budget=35,
)
