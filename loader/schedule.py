"""Which batches each epoch holds: sampling, seeds, `set_epoch` and resume."""

import copy
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .arguments import as_generator
from .dataset_epoch import epoch_of
from .errors import Failure
from .global_state import is_newly_seeded
from .messages import Batch
from .position import Position, Task, order_state, restore_order
from .samplers import RandomSampler, count_batches


@dataclass(frozen=True)
class Plan:
    """One epoch."""

    tasks: Iterator[Task]
    position: Position
    seed: int = 0
    dataset_changes: dict[str, int] | None = None
    """Attributes for each worker to set on its copy of the dataset."""

    def record(self, worker: int, number: int, outcome: Batch | Failure) -> None:
        """Note that the consumer has taken this batch, or the error in its place."""
        checkpoint = outcome.checkpoint if isinstance(outcome, Batch) else None
        self.position.record(worker, number, checkpoint)


class Schedule:
    def __init__(
        self,
        dataset: Any,
        batches: Iterable[Any] | None,
        seed: int,
        shuffler: RandomSampler | None,
        layout: dict[str, Any],
        torch_generator: Any = None,
    ) -> None:
        """`batches` gives each batch's indices, and is None for a stream."""
        self._dataset = dataset
        self._batches = batches
        self._seed = seed
        self._seeded_in = 0
        """The epoch that the seed was drawn for. Orders depend on the epochs since then."""
        self._torch_generator = torch_generator
        self._shuffler = shuffler
        self._layout = layout
        self._position = Position()
        self._started = False
        self._dataset_epoch: int | None = None
        self._times_told = 0

    def __len__(self) -> int:
        if self._batches is None:
            size, drop_last = self._layout["batch_size"] or 1, self._layout["drop_last"]
            return count_batches(len(self._dataset), size, drop_last)
        return len(self._batches)  # type: ignore[arg-type]

    def _samplers(self) -> list[Any]:
        inner = getattr(self._batches, "sampler", None)
        return [
            sampler
            for sampler in (self._batches, inner)
            if sampler is not None and sampler is not self._shuffler
        ]

    def _epoch_for_dataset(self) -> int | None:
        own = epoch_of(self._dataset)
        return self._dataset_epoch if own is None else own

    def dataset_version(self) -> object:
        """A value that changes when the copies of the dataset in workers need a new epoch."""
        return self._times_told, epoch_of(self._dataset)

    def _orders(self) -> list[dict[str, Any]]:
        return [{"epoch": self._epoch_for_dataset()}, *map(order_state, self._samplers())]

    def set_epoch(self, epoch: int) -> None:
        for part in (self._dataset, *self._samplers()):
            if hasattr(part, "set_epoch"):
                part.set_epoch(epoch)
        if hasattr(self._dataset, "set_epoch"):
            self._dataset_epoch = epoch
            self._times_told += 1
        # A loaded position is kept if the caller names the epoch that is being resumed.
        if self._started or epoch != self._position.epoch:
            self._position, self._started = Position(epoch), False

    def _has_moved_on(self) -> bool:
        """Whether, since a load, the program has told a sampler or the dataset a later epoch."""
        if self._started:
            return False
        ordered = (self._dataset, *self._samplers())
        pairs = zip(map(epoch_of, ordered), self._position.orders, strict=False)
        epochs = ((now, saved.get("epoch")) for now, saved in pairs)
        return any(now is not None and type(then) is int and now > then for now, then in epochs)

    def next_plan(self) -> Plan:
        if self._position.is_part_way and self._has_moved_on():
            self._position = Position(self._position.epoch + 1)
        position = self._next_position()
        position.orders = self._orders()
        self._follow_reseeding(position)
        passes = (position.epoch - self._seeded_in) % 2**64
        if self._shuffler is not None:
            self._shuffler.load_state_dict({"seed": self._seed, "passes": passes})
        tasks = (
            self._stream_tasks(position)
            if self._batches is None
            else position.remaining(self._batches)
        )
        self._position, self._started = position, True
        seed = np.random.SeedSequence([self._seed, passes, 1]).generate_state(1, np.uint64)
        return Plan(tasks, position, int(seed[0]) >> 2)

    def _next_position(self) -> Position:
        return Position(self._position.epoch + 1) if self._started else self._position

    def _stream_tasks(self, position: Position) -> Iterator[Task]:
        position.taken_by_worker = position.taken_by_worker or [0] * self._layout["streams"]
        return itertools.repeat((0, None))

    def _follow_reseeding(self, position: Position) -> None:
        """As in PyTorch, `generator.manual_seed(n)` before an epoch decides that epoch's order."""
        if self._torch_generator is not None and is_newly_seeded(self._torch_generator):
            seed = int(as_generator(self._torch_generator).integers(2**62))
            if not position.is_part_way:
                self._seed, self._seeded_in = seed, position.epoch

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _position=copy.deepcopy(self._position))
        return twin

    def _whole_layout(self) -> dict[str, Any]:
        try:
            size = len(self._dataset)
        except (TypeError, NotImplementedError):  # A stream's `__len__` may exist only to raise.
            size = None
        return {"dataset size": size, **self._layout}

    def state_dict(self) -> dict[str, Any]:
        position = self._position
        if position.finished:
            position = Position(position.epoch + 1, orders=self._orders())
        elif not self._started:
            position = replace(position, orders=self._orders())
        state = position.to_state(self._seed, self._whole_layout())
        return state | {"seeded_in": self._seeded_in} if self._seeded_in else state

    def load_state_dict(self, state: Any) -> None:
        position, seed = Position.from_state(state, self._whole_layout())
        if type(seeded_in := state.get("seeded_in", 0)) is not int:
            raise ValueError("the state is damaged, or is not from this kind of loader")
        ordered = [self._dataset, *self._samplers()]
        streams = len(position.taken_by_worker)
        if len(position.orders) != len(ordered) or streams not in (0, self._layout["streams"]):
            raise ValueError("the state is for a loader with other samplers")
        before = self._orders()
        try:
            for source, saved in zip(ordered, position.orders, strict=True):
                restore_order(source, saved)
        except Exception as error:
            for source, saved in zip(ordered, before, strict=True):
                restore_order(source, saved)
            raise ValueError(f"the state does not fit this loader's sampler: {error!r}") from error
        self._dataset_epoch = position.orders[0].get("epoch")
        if self._dataset_epoch != before[0]["epoch"]:
            self._times_told += 1
        self._position, self._seed, self._started = position, seed, False
        self._seeded_in = seeded_in
