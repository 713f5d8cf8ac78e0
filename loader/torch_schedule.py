"""The PyTorch face's epochs: PyTorch's own draws, recorded so that a resume can repeat them.

PyTorch's samplers have no state to save. They draw from a generator when a pass is opened or when
its first index is taken, so the generators' states at those two moments define the order.
"""

import copy
import itertools
import sys
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from .epoch import Epoch
from .errors import Failure
from .global_state import is_torch_generator
from .messages import Outcome
from .position import Position, Task
from .random_states import Generators, States
from .schedule import Plan, Schedule


class Settings(NamedTuple):
    """What a program may change on a PyTorch loader between epochs."""

    generator: Any
    num_workers: int
    persistent: bool
    has_workers: bool
    """Whether the loader still holds the persistent workers of an earlier epoch."""
    rank: int
    world_size: int
    draw_pipe_seed: Callable[[Any], int] | None
    """For a DataPipe, draws the seed that all its copies shuffle by."""


@dataclass
class Draws:
    """The random states that one epoch depends on."""

    rank: int = 0
    before_pass: States = field(default_factory=dict)
    before_first_index: States = field(default_factory=dict)
    has_first_index: bool = False
    workers_at_start: list[States] = field(default_factory=list)
    workers_now: list[States] = field(default_factory=list)
    """Each worker's generators after the last batch that the consumer took from it."""
    pipe_seed: int | None = None


class WorkerSetup(NamedTuple):
    random_states: States
    pipe_seed: int | None
    rank: int
    world_size: int


@dataclass(frozen=True, kw_only=True)
class TorchPlan(Plan):
    draws: Draws
    world_size: int


class TorchEpoch(Epoch):
    _plan: TorchPlan

    def setup(self, worker: int) -> WorkerSetup:
        draws = self._plan.draws
        return WorkerSetup(
            draws.workers_now[worker], draws.pipe_seed, draws.rank, self._plan.world_size
        )

    def _take(self) -> tuple[int, Outcome]:
        worker, outcome = super()._take()
        if not isinstance(outcome, Failure) and outcome.random_states:
            self._plan.draws.workers_now[worker].update(outcome.random_states)
        return worker, outcome


class TorchSchedule(Schedule):
    settings: Settings

    def __init__(self) -> None:
        """`configure` must be called before each use."""
        super().__init__(None, None, 0, None, {})
        self.draws = Draws()
        self._is_loaded = False
        self._is_resuming = False

    def configure(
        self, dataset: Any, batches: Any, layout: dict[str, Any], settings: Settings
    ) -> None:
        self._dataset, self._batches, self.settings = dataset, batches, settings
        self._layout = layout | {"streams": max(1, settings.num_workers) if batches is None else 0}

    @property
    def resumes_part_way(self) -> bool:
        return self._is_resuming and self._position.is_part_way

    def _generators(self) -> Generators:
        samplers = (getattr(each, "generator", None) for each in self._samplers())
        named = {f"sampler {number}": each for number, each in enumerate(samplers)}
        named["loader"] = self.settings.generator
        return Generators({name: each for name, each in named.items() if is_torch_generator(each)})

    def _carried_states(self) -> list[States]:
        """Persistent workers are seeded once, and go on from the last epoch's states."""
        settings, states = self.settings, self.draws.workers_now
        goes_on = settings.persistent and (settings.has_workers or self._is_loaded)
        return copy.deepcopy(states) if goes_on and len(states) == settings.num_workers else []

    def dataset_version(self) -> object:
        """As in PyTorch, a call of the dataset's own `set_epoch` does not reach the workers."""
        return self._times_told

    def set_epoch(self, epoch: int) -> None:
        loaded = self._position
        super().set_epoch(epoch)
        self._is_resuming &= self._position is loaded

    def next_plan(self) -> TorchPlan:
        position = self._next_position()
        tasks = self._replay(position) if self._is_resuming else self._draw(position)
        self._position, self._started = position, True
        self._is_loaded = self._is_resuming = False
        return TorchPlan(
            tasks,
            position,
            self._seed,
            draws=self.draws,
            world_size=self.settings.world_size,
        )

    def _draw(self, position: Position) -> Iterator[Task]:
        """Make the same draws as PyTorch's iterator, in the same order."""
        settings, generators, carried = self.settings, self._generators(), self._carried_states()
        draws = Draws(settings.rank)

        def open_pass() -> Iterator[Any]:
            position.orders, before = self._orders(), generators.get()
            indices = iter(() if self._batches is None else self._batches)
            draws.before_pass = generators.changed_since(before)
            return indices

        def pipe_seed() -> int | None:
            return settings.draw_pipe_seed(settings.generator) if settings.draw_pipe_seed else None

        draws.pipe_seed = pipe_seed()
        indices = open_pass()
        if not carried:
            torch = sys.modules["torch"]
            seed = torch.empty((), dtype=torch.int64).random_(generator=settings.generator)
            self._seed = int(seed)
            if settings.num_workers:  # PyTorch opens the pass again once it has started workers.
                indices = open_pass()
                pipe_seed()
        draws.before_first_index = generators.get_own()
        draws.workers_now = carried or [{} for _ in range(settings.num_workers)]
        draws.workers_at_start = copy.deepcopy(draws.workers_now)
        self.draws = draws
        if self._batches is None:
            return self._stream_tasks(position)
        return _recorded_tasks(position, indices, generators, draws)

    def _replay(self, position: Position) -> Iterator[Task]:
        """Repeat a saved epoch's draws, and leave the program's global generators as they are."""
        settings, generators, draws = self.settings, self._generators(), self.draws
        is_same_rank = draws.rank == settings.rank
        with generators.globals_preserved():
            generators.set(draws.before_pass)
            indices = iter(() if self._batches is None else self._batches)
            generators.set(draws.before_first_index)
            if self._batches is None:
                tasks = self._stream_tasks(position)
            else:
                verify = is_same_rank and not self._is_at_end(position)
                tasks = _recorded_tasks(position, indices, generators, draws, verify)
                if draws.has_first_index:  # Draw it again now, while the saved states are set.
                    tasks = itertools.chain(list(itertools.islice(tasks, 1)), tasks)
        if self._batches is None:  # A stream is read again from its start.
            draws.workers_now = copy.deepcopy(draws.workers_at_start)
        if not is_same_rank or len(draws.workers_now) != settings.num_workers:
            draws.workers_now = [{} for _ in range(settings.num_workers)]
            if self._batches is not None:  # The saved seed would repeat the epoch's first draws.
                self._seed = hash((self._seed, position.taken, settings.rank)) % 2**62
        draws.rank = settings.rank
        return tasks

    def _is_at_end(self, position: Position) -> bool:
        try:
            return position.taken >= len(self)
        except (TypeError, NotImplementedError):  # The sampler has no length.
            return False

    def state_dict(self) -> dict[str, Any]:
        in_epoch = self._is_resuming or (self._started and not self._position.finished)
        draws = self.draws
        if not in_epoch:
            own = self._generators().get_own()
            draws = Draws(self.settings.rank, own, workers_now=self._carried_states())
        return super().state_dict() | {"in_epoch": in_epoch, "draws": asdict(draws)}

    def load_state_dict(self, state: Any) -> None:
        Position.from_state(state, self._whole_layout())
        generators = self._generators()
        try:
            draws, in_epoch = Draws(**copy.deepcopy(state["draws"])), bool(state["in_epoch"])
            workers = (*draws.workers_at_start, *draws.workers_now)
            for states in (draws.before_pass, draws.before_first_index, *workers):
                generators.check(states)
        except Exception as error:
            raise ValueError(
                f"the state is damaged, or is for a loader with other generators: {error!r}"
            ) from error
        super().load_state_dict(state)
        if not in_epoch:
            generators.set(draws.before_pass)
            if draws.rank != self.settings.rank:
                draws.workers_now = []
        self.draws, self._is_loaded, self._is_resuming = draws, True, in_epoch

    def __copy__(self) -> "TorchSchedule":
        twin = super().__copy__()
        twin.draws = copy.deepcopy(self.draws)
        return twin


def _recorded_tasks(
    position: Position,
    indices: Iterator[Any],
    generators: Generators,
    draws: Draws,
    verify: bool = True,
) -> Iterator[Task]:
    """Nothing is drawn until the first task is needed, because PyTorch draws only then."""
    before = generators.get()
    tasks = position.remaining(_without_reopening(indices), verify=verify)
    draws.before_first_index = generators.changed_since(before)
    draws.has_first_index = True
    yield from tasks


def _without_reopening(indices: Iterator[Any]) -> Iterator[Any]:
    """A `for` loop would call `iter` again, which restarts a sampler that is its own iterator."""
    while True:
        try:
            yield next(indices)
        except StopIteration:
            return
