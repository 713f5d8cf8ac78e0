"""The messages between the consumer and a worker. Each request gets one reply, in order."""

from typing import Any, NamedTuple

from .errors import Failure
from .mode import ExecutionMode

Checkpoint = tuple[int, int]
"""How many batches of a worker's stream have been read, and the checksum of their samples."""


class Replay(NamedTuple):
    """The batches of a stream that were delivered before a resume. They are read again."""

    batches: int = 0
    checkpoint: Checkpoint | None = None


class Begin(NamedTuple):
    """Forget earlier requests and start a new pass."""

    number: int
    seed: int
    mode: ExecutionMode
    work: Any
    """The argument for the source's `begin`."""
    dataset_changes: dict[str, int] | None
    """Attributes that `set_epoch` has changed since the worker got its copy of the dataset."""
    setup: Any = None
    """Anything more that a subclass of the worker needs."""


class Fetch(NamedTuple):
    """Produce one batch."""

    number: int
    indices: Any
    released: Any
    """The memory that the consumer has released, for the transport's `reclaim`."""


class Begun(NamedTuple):
    """Acknowledges `Begin`: whatever came before this reply belongs to an earlier pass."""

    number: int


class Batch(NamedTuple):
    data: Any
    checkpoint: Checkpoint | None = None
    random_states: Any = None
    """The worker's global generators that this batch has advanced, if the worker reports them."""


class Drained(NamedTuple):
    """The worker's stream has ended."""

    random_states: Any = None


Request = Begin | Fetch
Outcome = Batch | Drained | Failure
Reply = Begun | Outcome
