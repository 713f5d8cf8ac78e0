"""Samples of float32 arrive as a batch of float64.

PyTorch's collation made a double tensor of whatever it took for a float. It also made integers of
Python's bools, in pytorch/pytorch#14507. Every value is still equal to the one that was read, so
only the dtype tells. Many loaders cast by design, and it takes `keeps_dtypes` to forbid that.
"""

from typing import Any

import numpy as np

from loaderguard.findings import Kind, Rule
from loaderguard.loader import default_collate
from loaderguard.loader.dataloader import DataLoader
from loaderguard.loader.sources import Source
from loaderguard.regression import EPOCH, Family, Regression, Sign, Variant
from loaderguard.scenario import Dataset, Scenario
from loaderguard.steps import Finish

SCENARIOS = [
    Scenario(
        "float32-scalars",
        EPOCH,
        dataset=Dataset(8, structure="dict", extra="float32", layout="scalar"),
    ),
    Scenario("flags", EPOCH, dataset=Dataset(8, structure="dict", extra="flag")),
]


def widened(value: Any) -> Any:
    if isinstance(value, np.floating):
        return float(value)
    return int(value) if isinstance(value, bool) else value


def collate_as_python_numbers(samples: list[Any]) -> Any:
    return default_collate([{key: widened(row[key]) for key in row} for row in samples])


class WidensScalars(DataLoader):
    def _make_source(self) -> Source:
        self.collate_fn = collate_as_python_numbers
        return super()._make_source()


regression = Regression(
    name="dtype_lost",
    family=Family.DELIVERY,
    title="Collation gives scalars another dtype than their own",
    link="https://github.com/pytorch/pytorch/issues/1113",
    scenarios=SCENARIOS,
    variants=[
        Variant(WidensScalars, scenario.name, Kind.WRONG_DATA, Finish) for scenario in SCENARIOS
    ],
    signs=[Sign(Rule.DTYPE)],
    remedy="It lets numpy take the batch's dtype from the samples.",
    why_not_shown="The releases of PyTorch that had it have not been tried.",
)
