"""One epoch of the PyTorch-compatible class, and the record of it that a resume needs."""

import contextlib
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .epoch import Epoch
from .errors import Failure
from .messages import Batch, Drained, Outcome, Replay
from .position import Position
from .random_states import Generators, States
from .schedule import Plan
from .sources import StreamSource

MAX_TAKEN_BACK = 3


class Taken(NamedTuple):
    """A batch that the consumer took, and what taking it replaced."""

    worker: int
    number: int
    checkpoint: Any = None
    random_states: States | None = None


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
    own_when_saved: States = field(default_factory=dict)
    """The loader's and the samplers' generators, for an epoch that is left where it was saved."""
    before_stream: States = field(default_factory=dict)
    before_first_read: States = field(default_factory=dict)
    stream_draws: bool = False
    """This field and the next two describe a stream that is read without workers."""
    latest: list[Any] = field(default_factory=list)
    """The last few `Taken`, as lists. A trainer may have fetched them and not trained on them."""

    def check(self, generators: Generators, position: Position) -> None:
        """Raise if a saved record is damaged."""
        latest = [Taken(*taken) for taken in self.latest]
        for taken in latest:
            if not 0 <= taken.worker < (len(position.taken_by_worker) or taken.worker + 1):
                raise ValueError(f"there is no worker {taken.worker}")
        for states in (
            self.before_pass,
            self.before_first_index,
            self.own_when_saved,
            self.before_stream,
            self.before_first_read,
            *self.workers_at_start,
            *self.workers_now,
            *(taken.random_states or {} for taken in latest),
        ):
            generators.check(states)

    def take_back(self, position: Position) -> None:
        taken = Taken(*self.latest.pop())
        position.take_back(taken.worker, taken.number, taken.checkpoint)
        if taken.random_states is not None and taken.worker < len(self.workers_now):
            self.workers_now[taken.worker] = taken.random_states


class WorkerSetup(NamedTuple):
    random_states: States
    pipe_seed: int | None
    rank: int
    world_size: int


@dataclass(frozen=True, kw_only=True)
class TorchPlan(Plan):
    draws: Draws
    world_size: int

    def record(self, worker: int, number: int, outcome: Batch | Failure) -> None:
        checkpoints, draws, replaced = self.position.checkpoints, self.draws, None
        if isinstance(outcome, Batch) and outcome.random_states:
            replaced = draws.workers_now[worker]
            draws.workers_now[worker] = replaced | outcome.random_states
        checkpoint = checkpoints[worker] if checkpoints else None
        draws.latest.append([worker, number, checkpoint and list(checkpoint), replaced])
        del draws.latest[:-MAX_TAKEN_BACK]
        super().record(worker, number, outcome)


class TorchEpoch(Epoch):
    _plan: TorchPlan

    def setup(self, worker: int) -> WorkerSetup:
        draws = self._plan.draws
        return WorkerSetup(
            draws.workers_now[worker], draws.pipe_seed, draws.rank, self._plan.world_size
        )

    def _take(self) -> tuple[int, Outcome]:
        worker, outcome = super()._take()
        if isinstance(outcome, Drained):
            self._note_states(worker, outcome.random_states)
        return worker, outcome

    def drop(self, worker: int, outcome: Outcome) -> None:
        if isinstance(outcome, Batch):
            self._note_states(worker, outcome.random_states)
            # The worker holds a descriptor for each shared tensor until that is unpickled.
            with contextlib.suppress(Exception):
                self.pool.transports[worker].unpack(outcome.data)

    def _note_states(self, worker: int, states: States | None) -> None:
        if states:
            self._plan.draws.workers_now[worker] |= states


class TorchStream(StreamSource):
    """As in PyTorch, the index sampler decides how many samples each batch has."""

    def fetch(self, indices: Any) -> Any:
        if self.batched:
            self.batch_size = indices
        return super().fetch(None)


class InlineTorchStream(TorchStream):
    """Without workers a stream draws from the program's generators, whose states are recorded."""

    draws: Draws
    _is_unread = False

    def begin(self, work: Replay) -> None:
        generators, draws = Generators(), self.draws
        if work.batches:
            with generators.globals_preserved():
                generators.set(draws.before_stream)
                self._open(self.dataset)
                generators.set(draws.before_first_read)
                self._replay(work)
        else:
            before = generators.get()
            super().begin(work)
            draws.before_stream, self._is_unread = generators.changed_since(before), True

    def fetch(self, indices: Any) -> Any:
        if not self._is_unread:
            return super().fetch(indices)
        generators, draws, self._is_unread = Generators(), self.draws, False
        draws.before_first_read = generators.get()
        try:
            return super().fetch(indices)
        finally:
            drawn = generators.changed_since(draws.before_first_read)
            draws.stream_draws = bool(drawn or draws.before_stream)
