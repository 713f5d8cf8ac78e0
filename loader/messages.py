"""What the consumer and a worker say to each other. Every order gets one reply, in order."""

from typing import Any, NamedTuple

from .errors import Failure
from .mode import ExecutionMode


class Begin(NamedTuple):
    """Forget earlier orders and start a new pass."""

    number: int
    seed: int
    mode: ExecutionMode
    work: Any
    """For the source's `begin`."""
    dataset_epoch: int | None


class Fetch(NamedTuple):
    """Produce one batch."""

    number: int
    indices: Any
    returned: Any
    """For the transport's `take_back`."""


class Begun(NamedTuple):
    """Acknowledges `Begin`: whatever came before this reply belongs to an earlier pass."""

    number: int


class Batch(NamedTuple):
    parcel: Any


class Drained(NamedTuple):
    """This worker's stream has ended."""


Order = Begin | Fetch
Outcome = Batch | Drained | Failure
Reply = Begun | Outcome
