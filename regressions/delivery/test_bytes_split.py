"""Byte strings arrive as tensors of their character codes.

The collation of PyTorch 2.0 split `bytes` as it splits a list. That it had lost its rule for them
is inferred. Strings of different lengths then raise an error, so these all have one length.
"""

from typing import Any

from loaderguard.findings import Kind, Rule
from loaderguard.loader import default_collate
from loaderguard.loader.dataloader import DataLoader
from loaderguard.loader.sources import Source
from loaderguard.regression import EPOCH, Condition, Family, Regression, Sign, Variant
from loaderguard.scenario import Dataset, Scenario
from loaderguard.steps import Finish

SCENARIOS = [
    Scenario("bytes-of-one-length", EPOCH, dataset=Dataset(8, structure="dict", extra="even-bytes"))
]


def as_a_list(value: Any) -> Any:
    return list(value) if isinstance(value, bytes) else value


def collate_bytes_as_lists(samples: list[Any]) -> Any:
    return default_collate([{key: as_a_list(row[key]) for key in row} for row in samples])


class SplitsBytes(DataLoader):
    def _make_source(self) -> Source:
        self.collate_fn = collate_bytes_as_lists
        return super()._make_source()


regression = Regression(
    name="bytes_split",
    family=Family.DELIVERY,
    title="Collation takes a byte string for a sequence of numbers",
    link="https://github.com/pytorch/pytorch/issues/99227",
    scenarios=SCENARIOS,
    variants=[Variant(SplitsBytes, "bytes-of-one-length", Kind.WRONG_DATA, Finish)],
    signs=[Sign(Rule.VALUES, Condition.EXTRA_VALUES)],
    remedy="It looks for `str` and `bytes` before it looks for a sequence.",
    why_not_shown="PyTorch 2.0.0, which had it, has not been tried.",
)
