"""The first epoch is right, and the second fails to collate.

A dataset that is held in memory gives out the same objects each time. MONAI's pipeline wrote into
them, which is inferred from the report. New workers hide that, as each has a fresh copy. With
persistent workers, or none, the next epoch gets what the last one left.
"""

from typing import Any

import numpy as np

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader
from loaderguard.loader.sources import MapSource, Source
from loaderguard.regression import (
    EPOCH,
    MISPLACED,
    NO_WORKERS,
    PERSISTENT,
    WORKERS,
    Condition,
    Family,
    Regression,
    Sign,
    Variant,
)
from loaderguard.scenario import Dataset, Scenario
from loaderguard.steps import Finish

SCENARIOS = Scenario(
    "dataset-keeps-its-samples", [*EPOCH * 2], dataset=Dataset(12, cached=True)
).across(NO_WORKERS, WORKERS, PERSISTENT)


class SourceThatShiftsInPlace(MapSource):
    def fetch(self, indices: Any) -> Any:
        samples = list(self._read(indices))
        batch = self.collate(samples)
        for sample in samples:
            if isinstance(sample, dict) and isinstance(sample.get("values"), np.ndarray):
                sample["values"] -= 1  # It goes on to compute a statistic in place.
        return batch


class WritesIntoItsSamples(DataLoader):
    def _make_source(self) -> Source:
        if self._is_stream:
            return super()._make_source()
        return SourceThatShiftsInPlace(self.dataset, self.collate_fn)


regression = Regression(
    name="sample_changed_in_place",
    family=Family.DELIVERY,
    title="The loader changes the dataset's own samples",
    link="https://github.com/Project-MONAI/MONAI/issues/2116",
    scenarios=SCENARIOS,
    variants=[
        Variant(
            WritesIntoItsSamples, "dataset-keeps-its-samples[no-workers]", Kind.WRONG_DATA, Finish
        )
    ],
    signs=[
        Sign(
            Rule.DAMAGED,
            Rule.NO_SAMPLE,
            Rule.MIXED,
            *MISPLACED,
            Rule.UNPROVOKED_ERROR,
            Condition.CACHED,
        )
    ],
    remedy="Collation copies each leaf into the batch, and never writes to a sample.",
    why_not_shown="No built-in target has it, and the MONAI of the report has not been tried.",
)
