"""Every batch is an empty dict, with no error.

To keep a sample's type, collation calls that type with a dict of the collated fields. The linked
change brought that to PyTorch. If a subclass's first parameter means something else, the fields go
there and the mapping is empty. Grain 0.2.19 does so, and the reference loader did; that PyTorch
did is inferred. Raising any error is fine, and so is a plain dict.
"""

from typing import Any

from loaderguard.findings import Kind, Rule
from loaderguard.loader import default_collate
from loaderguard.loader.dataloader import DataLoader
from loaderguard.loader.sources import Source
from loaderguard.regression import (
    Condition,
    Family,
    Regression,
    Shown,
    Sign,
    Variant,
)
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import (
    Finish,
    Iter,
)

EPOCH, SUBCLASS = [Iter(), Finish()], Dataset(10, structure="subclass")

SCENARIOS = [
    Scenario("dict-subclass", EPOCH, dataset=SUBCLASS),
    Scenario("dict-subclass-from-workers", EPOCH, Options(num_workers=2), SUBCLASS),
]


def collate_by_constructor(samples: list[Any]) -> Any:
    return type(samples[0])(default_collate(list(map(dict, samples))))


class CallsTheSamplesType(DataLoader):
    def _make_source(self) -> Source:
        self.collate_fn = collate_by_constructor
        return super()._make_source()


regression = Regression(
    name="mapping_rebuilt",
    family=Family.DELIVERY,
    title="Collation rebuilds a dict subclass, and its fields are lost",
    link="https://github.com/pytorch/pytorch/pull/68779",
    scenarios=SCENARIOS,
    variants=[Variant(CallsTheSamplesType, "dict-subclass", Kind.WRONG_DATA, Finish)],
    signs=[Sign(Rule.NO_SAMPLE, Rule.DAMAGED, Condition.SUBCLASS)],
    remedy="It copies the first sample and replaces the items, so the constructor is never called.",
    shown_on=[Shown("accelerate 1.16.0", "dict-subclass", Kind.WRONG_DATA)],
)
