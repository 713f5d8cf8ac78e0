"""Where a loader is in its epochs, and how that is saved."""

import contextlib
import copy
import itertools
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Self

import numpy as np

from . import checksum
from .dataset_epoch import epoch_of
from .messages import Checkpoint, Replay

FORMAT = 1

_OPTIONAL = {"checkpoints", "order_checkpoint"}
"""The keys of a position that older states lack."""
_OTHER_ORDER = (
    "cannot resume: the sampler gives another order than when the state was saved. "
    "A random sampler needs state_dict() and load_state_dict()."
)

Task = tuple[int, Any]
"""A batch's number in its epoch, and its indices."""


@dataclass
class Position:
    """A position counts what the consumer has taken, never what has been read ahead."""

    epoch: int = 0
    taken: int = 0
    """Every batch numbered below this has been taken."""
    taken_early: list[int] = field(default_factory=list)
    """Later batches that have been taken too, out of order."""
    taken_by_worker: list[int] = field(default_factory=list)
    """A stream's batches have no numbers, so they are counted for each worker."""
    next_worker: int = 0
    fingerprint: int | None = None
    """A hash of the epoch's first indices. It reveals a sampler whose order changes on resume."""
    orders: list[dict[str, Any]] = field(default_factory=list)
    """What `order_state` gave for the dataset and each sampler when the epoch began."""
    finished: bool = False
    checkpoints: list[Checkpoint | None] = field(default_factory=list)
    """For each worker of a stream, what it had read by the last batch that was taken from it."""
    order_checkpoint: Checkpoint | None = None
    """The same for a sampler's indices, whose order may change after its first batch."""
    untaken: dict[int, int] = field(default_factory=dict)
    """The checksum up to each batch that has been drawn and not taken. It is not saved."""

    @property
    def count(self) -> int:
        return self.taken + len(self.taken_early) + sum(self.taken_by_worker)

    @property
    def is_part_way(self) -> bool:
        return self.count > 0

    def replay(self, worker: int) -> Replay:
        if not self.taken_by_worker:
            return Replay()
        saved = self.checkpoints[worker] if self.checkpoints else None
        return Replay(self.taken_by_worker[worker], saved and (saved[0], saved[1]))

    def record(self, worker: int, number: int, checkpoint: Checkpoint | None = None) -> None:
        self.next_worker = worker + 1
        if (total := self.untaken.pop(number, None)) is not None:
            self.order_checkpoint = number + 1, total
        if self.taken_by_worker:
            self.taken_by_worker[worker] += 1
            if checkpoint is not None:
                self.checkpoints = self.checkpoints or [None] * len(self.taken_by_worker)
                self.checkpoints[worker] = checkpoint
        elif number != self.taken:
            self.taken_early.append(number)
        else:
            self.taken += 1
            while self.taken in self.taken_early:
                self.taken_early.remove(self.taken)
                self.taken += 1

    def take_back(self, worker: int, number: int, checkpoint: Checkpoint | None) -> None:
        """Undo the latest `record`. `checkpoint` is the worker's from before it."""
        self.next_worker = worker
        if self.taken_by_worker:
            self.taken_by_worker[worker] -= 1
            if self.checkpoints:
                self.checkpoints[worker] = checkpoint
        elif number in self.taken_early:
            self.taken_early.remove(number)
        else:
            self.taken_early += range(number + 1, self.taken)
            self.taken = number

    def remaining(self, batches: Iterable[Any], *, verify: bool = True) -> Iterator[Task]:
        # A batch's indices may be an iterator, which can be neither counted nor sent to a worker.
        tasks = enumerate(list(batch) if hasattr(batch, "__next__") else batch for batch in batches)
        first = list(itertools.islice(tasks, 1))
        fingerprint = _fingerprint(first[0][1]) if first else None
        if verify and self.is_part_way and fingerprint != self.fingerprint:
            raise ValueError(_OTHER_ORDER)
        self.fingerprint = fingerprint
        if not (verify and self.is_part_way):
            self.order_checkpoint = None
        return self._untaken(itertools.chain(first, tasks))

    def _untaken(self, tasks: Iterator[Task]) -> Iterator[Task]:
        taken, taken_early, total = self.taken, set(self.taken_early), 0
        count, saved = self.order_checkpoint or (0, 0)
        for number, indices in tasks:
            total = checksum.extend_by_indices(total, indices)
            if number + 1 == count:
                if total != saved:
                    break
                count = 0
            if number >= taken and number not in taken_early:
                self.untaken[number] = total
                yield number, indices
        if count:
            raise ValueError(_OTHER_ORDER)

    def to_state(self, seed: int, layout: Mapping[str, Any]) -> dict[str, Any]:
        position = asdict(replace(self, untaken={}))
        del position["untaken"]
        position["checkpoints"] = [saved and list(saved) for saved in self.checkpoints]
        position["order_checkpoint"] = self.order_checkpoint and list(self.order_checkpoint)
        return {"format": FORMAT, "seed": seed, "layout": dict(layout), "position": position}

    @classmethod
    def from_state(cls, state: Any, layout: Mapping[str, Any]) -> tuple[Self, int]:
        """The position and the seed, if the state is whole and is for a loader of this layout."""
        if not isinstance(state, Mapping):
            raise TypeError(f"state must be what state_dict() returned, not {type(state).__name__}")
        if _is_count(state.get("format")) and state["format"] > FORMAT:
            raise ValueError(
                f"the state has format {state['format']}, and this loader reads up to {FORMAT}"
            )
        saved, position = state.get("layout"), state.get("position")
        if not (
            state.get("format") == FORMAT
            and _is_count(state.get("seed"))
            and isinstance(saved, Mapping)
            and _is_position(position)
        ):
            raise ValueError("the state is damaged, or is not from this kind of loader")
        for name, value in layout.items():
            if saved.get(name) != value:
                raise ValueError(
                    f"the state is for {name} {saved.get(name)}, and this loader has {value}"
                )
        return cls(**copy.deepcopy(state["position"])), state["seed"]


def _is_count(value: Any) -> bool:
    return type(value) is int and value >= 0


def _is_position(data: Any) -> bool:
    names = {part.name for part in fields(Position)} - {"untaken"}
    if not isinstance(data, dict) or set(data) | _OPTIONAL != names:
        return False
    lists = [data["taken_early"], data["taken_by_worker"], data["orders"]]
    return (
        all(isinstance(value, list) for value in lists)
        and all(
            map(
                _is_count, [data["epoch"], data["taken"], data["next_worker"], *lists[0], *lists[1]]
            )
        )
        and all(isinstance(order, dict) for order in data["orders"])
        and _are_checkpoints(data.get("checkpoints", []), len(data["taken_by_worker"]))
        and _are_checkpoints([data.get("order_checkpoint")], 1)
    )


def _are_checkpoints(data: Any, streams: int) -> bool:
    if not isinstance(data, list) or len(data) not in (0, streams):
        return False
    pairs = [pair for pair in data if pair is not None]
    return all(
        isinstance(p, (list, tuple)) and list(map(_is_count, p)) == [True] * 2 for p in pairs
    )


def _fingerprint(indices: Any) -> int:
    """Hash only integers and strings, because another object's repr may hold its address."""
    is_sequence = isinstance(indices, Sequence) and not isinstance(indices, (str, bytes))
    is_batch = is_sequence or getattr(indices, "ndim", 0) > 0
    keys = itertools.islice(indices, 64) if is_batch else [indices]
    plain = [int(key) if isinstance(key, np.integer) else key for key in keys]
    return zlib.crc32(ascii([key for key in plain if isinstance(key, (int, str))]).encode())


def order_state(sampler: Any) -> dict[str, Any]:
    state = None
    # This runs at each epoch, so a `state_dict` made for some other protocol must not stop one.
    with contextlib.suppress(Exception):
        state = copy.deepcopy(sampler.state_dict())
    return {"epoch": epoch_of(sampler), "state": state}


def restore_order(sampler: Any, saved: Mapping[str, Any]) -> None:
    if saved.get("epoch") not in (None, epoch_of(sampler)) and hasattr(sampler, "set_epoch"):
        sampler.set_epoch(saved["epoch"])
    if saved.get("state") is not None and hasattr(sampler, "load_state_dict"):
        sampler.load_state_dict(copy.deepcopy(saved["state"]))
