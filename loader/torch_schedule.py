"""PyTorch-compatible epochs: PyTorch's own draws, recorded so that a resume can repeat them.

PyTorch's samplers have no state to save. They draw from a generator when a pass is opened or when
its first index is taken, so the generators' states at those two moments define the order.
"""

import copy
import inspect
import itertools
import sys
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from typing import Any, NamedTuple

from .dataset_epoch import epoch_of
from .global_state import is_torch_generator
from .position import Position, Task, order_state
from .random_states import Generators, States
from .sampler_copy import copy_of
from .schedule import Schedule
from .torch_epoch import Draws, Taken, TorchPlan
from .trainers import Progress


class Settings(NamedTuple):
    """What a program may change on a PyTorch loader between epochs."""

    index_sampler: Any
    """For a stream it gives no indices, but its lists' lengths are the batches' sizes."""
    is_batched: bool
    generator: Any
    num_workers: int
    persistent: bool
    has_workers: bool
    """Whether the loader still holds the persistent workers of an earlier epoch."""
    rank: int
    world_size: int
    draw_pipe_seed: Callable[[Any], int] | None
    """For a DataPipe, draws the seed that all its copies shuffle by."""


_OUT_OF_STEP = (
    "cannot resume: the loader's position does not fit the batches that Lightning had trained on. "
    "Resume from a checkpoint of an epoch's end."
)


class TorchSchedule(Schedule):
    settings: Settings

    def __init__(self) -> None:
        """`configure` must be called before each use."""
        super().__init__(None, None, 0, None, {})
        self.draws = Draws()
        self._is_loaded = False
        self._is_resuming = False
        self._gives_an_empty_pass = False
        self._samplers_before: dict[int, Any] = {}
        """Copies from before the pass, by their number in the position's `orders`."""

    def configure(
        self, dataset: Any, batches: Any, layout: dict[str, Any], settings: Settings
    ) -> None:
        self._dataset, self._batches, self.settings = dataset, batches, settings
        self._layout = layout | {"streams": max(1, settings.num_workers) if batches is None else 0}

    @property
    def resumes_part_way(self) -> bool:
        return self._is_resuming and self._position.is_part_way

    def _generators(self) -> Generators:
        samplers = (getattr(sampler, "generator", None) for sampler in self._samplers())
        named = {f"sampler {number}": sampler for number, sampler in enumerate(samplers)}
        named["loader"] = self.settings.generator
        return Generators(
            {name: generator for name, generator in named.items() if is_torch_generator(generator)}
        )

    def _carried_states(self) -> list[States]:
        """Persistent workers are seeded once, and go on from the last epoch's states."""
        settings, states = self.settings, self.draws.workers_now
        goes_on = settings.persistent and (settings.has_workers or self._is_loaded)
        return copy.deepcopy(states) if goes_on and len(states) == settings.num_workers else []

    def dataset_version(self) -> object:
        """As in PyTorch, a call of the dataset's own `set_epoch` does not reach the workers."""
        return self._times_told

    def set_epoch(self, epoch: int) -> None:
        if self._is_resuming and epoch != self._position.epoch:
            self._leave_loaded_epoch(after_its_end=self._is_at_end(self._position))
        super().set_epoch(epoch)

    def takes_an_empty_pass(self) -> bool:
        answer, self._gives_an_empty_pass = self._gives_an_empty_pass, False
        return answer

    def next_plan(self) -> TorchPlan:
        if self._is_resuming and self._has_moved_on():
            self._leave_loaded_epoch(after_its_end=self._is_at_end(self._position))
        position = self._next_position()
        tasks = self._replay(position) if self._is_resuming else self._draw(position)
        self._position, self._started = position, True
        self._is_loaded = self._is_resuming = False
        return TorchPlan(
            tasks, position, self._seed, draws=self.draws, world_size=self.settings.world_size
        )

    def _draw(self, position: Position) -> Iterator[Task]:
        """Make the same draws as PyTorch's iterator, in the same order."""
        settings, generators, carried = self.settings, self._generators(), self._carried_states()
        draws, copies = Draws(settings.rank), dict[int, Any]()
        ordered = self._dataset, self._dataset_epoch, self._samplers()

        def note_orders() -> None:
            position.orders = _orders_without_hooks(*ordered, copies)

        def open_pass() -> Iterator[Any]:
            note_orders()
            before = generators.get()
            indices: Iterator[Any] = iter(settings.index_sampler)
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
        self.draws, self._samplers_before = draws, copies
        if self._batches is None:
            return self._sized_tasks(position, indices)
        tasks = _recorded_tasks(position, indices, generators, draws)
        # A generator function reads its sampler only at the first index, which may be much later.
        is_lazy = inspect.isgeneratorfunction(getattr(self._batches, "__iter__", None))
        return _after(note_orders, tasks) if is_lazy and not settings.num_workers else tasks

    def _sized_tasks(self, position: Position, indices: Iterator[Any]) -> Iterator[Task]:
        """A stream's tasks, each with the size of its batch."""
        position.taken_by_worker = position.taken_by_worker or [0] * self._layout["streams"]
        rest, is_batched = _without_reopening(indices), self.settings.is_batched
        rest = itertools.islice(rest, position.count, None)
        return ((0, len(list(batch)) if is_batched else None) for batch in rest)

    def _repeat_pass(self, position: Position, *, verify: bool) -> Iterator[Task]:
        """Repeat a saved epoch's draws, and leave the program's global generators as they are."""
        generators, draws = self._generators(), self.draws
        with generators.globals_preserved():
            generators.set(draws.before_pass)
            indices = iter(self.settings.index_sampler)
            generators.set(draws.before_first_index)
            if self._batches is None:
                return self._sized_tasks(position, indices)
            tasks = _recorded_tasks(position, indices, generators, draws, verify)
            if draws.has_first_index:  # Draw it again now, while the saved states are set.
                tasks = itertools.chain(list(itertools.islice(tasks, 1)), tasks)
            return tasks

    def _replay(self, position: Position) -> Iterator[Task]:
        settings, draws = self.settings, self.draws
        is_same_rank = draws.rank == settings.rank
        if self._batches is None and position.is_part_way and not is_same_rank:
            if draws.stream_draws or draws.workers_now != draws.workers_at_start:
                raise ValueError(
                    f"cannot resume: the stream draws random numbers, so rank {draws.rank}'s "
                    f"state does not tell what rank {settings.rank} had read. Save a state on each "
                    "rank, or resume from the end of an epoch."
                )
            position.checkpoints, draws.latest = [], []
        tasks = self._repeat_pass(position, verify=is_same_rank and not self._is_at_end(position))
        if self._batches is None:  # A stream is read again from its start.
            draws.workers_now = copy.deepcopy(draws.workers_at_start)
        if not is_same_rank or len(draws.workers_now) != settings.num_workers:
            draws.workers_now = [{} for _ in range(settings.num_workers)]
            if self._batches is not None:  # The saved seed would repeat the epoch's first draws.
                self._seed = hash((self._seed, position.taken, settings.rank)) % 2**62
        draws.rank = settings.rank
        return tasks

    def _leave_loaded_epoch(self, *, after_its_end: bool) -> None:
        """Go on to the next epoch, with the samplers and generators as the loaded one left them.

        A sampler may draw once more when it is asked past its end, which `after_its_end` repeats.
        """
        position, draws, samplers = self._position, self.draws, self._samplers()
        told = list(map(epoch_of, samplers)) if self._has_moved_on() else []
        self._repeat_pass(position, verify=False)
        for sampler, epoch in zip(samplers, told, strict=False):
            if epoch is not None and epoch != epoch_of(sampler):  # The pass has counted itself.
                sampler.set_epoch(epoch)
        if not after_its_end:
            self._generators().set(draws.own_when_saved)
        if draws.rank != self.settings.rank:
            draws.workers_now = []
        self._position, self._is_resuming = Position(position.epoch + 1), False

    def follow(self, progress: Progress, *, is_wrapped: bool) -> None:
        """Move the state that was just loaded to where Lightning goes on from."""
        if progress.is_epoch_over:
            if self._is_resuming:
                self._leave_loaded_epoch(after_its_end=False)
            # Lightning numbers the next epoch only after `iter()`, which is too late for workers.
            # A dataset that is at 0 may never have been told a number.
            for ordered in (*self._samplers(), *([self._dataset] if progress.epoch else [])):
                if epoch_of(ordered) == progress.epoch:
                    ordered.set_epoch(progress.epoch + 1)
        elif self._is_resuming:
            surplus = self._position.count - progress.trained
            if surplus < 0 or not progress.takes_one_a_step:  # Lightning cycles a short loader.
                surplus = progress.untrained
            elif is_wrapped and surplus != progress.untrained:
                raise ValueError(_OUT_OF_STEP)
            self._take_back(surplus)
        elif progress.trained:
            if not progress.waits_for_longest:
                raise ValueError(_OUT_OF_STEP)
            self._gives_an_empty_pass = True

    def _take_back(self, count: int) -> None:
        position, draws = self._position, self.draws
        if not draws.latest and position.is_part_way and not position.taken_early:
            # Older states have no record of the latest batches, but the last follows from the rest.
            draws.latest = [list(Taken(position.next_worker - 1, position.taken - 1))]
            position.checkpoints = []
        if count > len(draws.latest):
            raise ValueError(_OUT_OF_STEP)
        for _ in range(count):
            draws.take_back(position)

    def _is_at_end(self, position: Position) -> bool:
        try:
            return position.taken >= len(self)
        except (TypeError, NotImplementedError):  # The sampler has no length.
            return False

    def state_dict(self) -> dict[str, Any]:
        in_epoch = self._is_resuming or (self._started and not self._position.finished)
        draws, own = self.draws, self._generators().get_own()
        if not in_epoch:
            draws = Draws(self.settings.rank, own, workers_now=self._carried_states())
        elif self._started:
            draws = replace(draws, own_when_saved=own)
            while self._samplers_before:
                number, sampler = self._samplers_before.popitem()
                self._position.orders[number] = order_state(sampler)
        state = super().state_dict()
        if self._is_resuming:  # Nothing has been drawn since the load.
            state["position"]["orders"] = copy.deepcopy(self._position.orders)
        return state | {"in_epoch": in_epoch, "draws": asdict(draws)}

    def load_state_dict(self, state: Any) -> None:
        position, _ = Position.from_state(state, self._whole_layout())
        generators = self._generators()
        try:
            draws, in_epoch = Draws(**copy.deepcopy(state["draws"])), bool(state["in_epoch"])
            draws.check(generators, position)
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
        self._samplers_before, self._gives_an_empty_pass = {}, False

    def __copy__(self) -> "TorchSchedule":
        twin = super().__copy__()
        twin.draws = copy.deepcopy(self.draws)
        twin._samplers_before = dict(self._samplers_before)
        return twin


def _orders_without_hooks(
    dataset: Any, told: int | None, samplers: list[Any], copies: dict[int, Any]
) -> list[dict[str, Any]]:
    """What decides the coming pass. A sampler that has a state is put in `copies`, for later."""
    own = epoch_of(dataset)
    orders: list[dict[str, Any]] = [{"epoch": told if own is None else own}]
    copies.clear()
    for sampler in samplers:
        order = {"epoch": epoch_of(sampler), "state": None}
        if hasattr(sampler, "state_dict"):
            try:
                copies[len(orders)] = copy_of(sampler, dataset)
            except (TypeError, RuntimeError):
                with Generators().globals_preserved():
                    order = order_state(sampler)
        orders.append(order)
    return orders


def _after(prepare: Callable[[], None], tasks: Iterator[Task]) -> Iterator[Task]:
    prepare()
    yield from tasks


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
