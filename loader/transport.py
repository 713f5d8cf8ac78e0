"""How a batch gets from a worker to the consumer.

A batch always travels as one message, so no reset or error can pair one batch's structure with
another's arrays.
"""

from typing import Any

import numpy as np


class Transport:
    """Between threads a batch needs no packing. The worker calls the first three methods."""

    def allocate(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        """An array for the next batch, in memory that `pack` need not copy."""
        return np.empty(shape, dtype)

    def pack(self, batch: Any) -> Any:
        return batch

    def reclaim(self, released: Any) -> None:
        """Reuse the memory that the consumer's `released` listed."""

    def unpack(self, packed: Any) -> Any:
        return packed

    def discard(self, packed: Any) -> None:
        """Free a packed batch's memory without unpacking it."""

    def released(self) -> Any:
        """The memory that the consumer has finished with since the last call."""
        return ()
