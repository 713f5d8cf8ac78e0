"""Loaders that differ in what becomes of an array on its way from a worker process."""

import numpy
from sound import ForkedOnPipes

from loaderguard import Adapter, Contract


class FreezesEveryBatch(ForkedOnPipes):
    """Its arrays are read-only by design, with no workers too."""

    def __iter__(self):
        for batch in super().__iter__():
            for sample in batch:
                if isinstance(sample, dict):
                    sample["values"].flags.writeable = False
            yield batch


class PromisesViews(Adapter):
    """Pickle copies each view, so the promise is broken."""

    factory = ForkedOnPipes
    contract = Contract(keeps_views=True)

    def as_tensor(self, array):
        return numpy.asarray(array)
