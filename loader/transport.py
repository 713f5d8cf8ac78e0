"""How a batch gets from a worker to the consumer.

A batch is always one parcel. Its structure and its arrays cannot be parted, so no reset or
error can leave them out of step.
"""

import pickle
from typing import Any

from .errors import WorkerError


class Transport:
    """Between threads, the batch is its own parcel."""

    def pack(self, batch: Any) -> Any:
        return batch

    def unpack(self, parcel: Any) -> Any:
        return parcel

    def discard(self, parcel: Any) -> None:
        """Free what a parcel holds without opening it."""


class PickleTransport(Transport):
    """Pickles in the worker's own thread, where a failure can still be reported."""

    def pack(self, batch: Any) -> Any:
        try:
            return pickle.dumps(batch, pickle.HIGHEST_PROTOCOL)
        except Exception as error:
            raise WorkerError(f"a batch cannot be pickled to leave its worker: {error}") from error

    def unpack(self, parcel: Any) -> Any:
        return pickle.loads(parcel)
