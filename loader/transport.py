"""How a batch gets from a worker to the consumer.

A batch is always one parcel. Its structure and its arrays cannot be parted, so no reset or
error can leave them out of step.
"""

from typing import Any

import numpy as np


class Transport:
    """Between threads, the batch is its own parcel. The first three methods are the worker's."""

    def allocate(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        """An array for the next batch, in memory that `pack` need not copy."""
        return np.empty(shape, dtype)

    def pack(self, batch: Any) -> Any:
        return batch

    def take_back(self, returned: Any) -> None:
        """Reuse what the consumer's `returns` named."""

    def unpack(self, parcel: Any) -> Any:
        return parcel

    def discard(self, parcel: Any) -> None:
        """Free what a parcel holds without opening it."""

    def returns(self) -> Any:
        """The memory that the consumer has finished with since the last call."""
        return ()
