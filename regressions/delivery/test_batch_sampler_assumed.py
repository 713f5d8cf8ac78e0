"""A loader with the program's own batch sampler raises AttributeError.

accelerate looked for the `sampler` attribute of every batch sampler. PyTorch's `BatchSampler` has
one, but any iterable of lists of indices may stand in its place.
"""

from typing import Any

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader
from loaderguard.loader.schedule import Schedule
from loaderguard.regression import EPOCH, Condition, Family, Regression, Shown, Sign, Variant
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import Build

SCENARIOS = [Scenario("list-of-batches", EPOCH, Options(custom="batch_sampler"), Dataset(10))]


class LooksIntoTheBatchSampler(DataLoader):
    def _make_schedule(self, *arguments: Any) -> Schedule:
        schedule = super()._make_schedule(*arguments)
        batches: Any = self.batch_sampler
        self.sampler = self.sampler if batches is None else batches.sampler
        return schedule


regression = Regression(
    name="batch_sampler_assumed",
    family=Family.DELIVERY,
    title="Every batch sampler is taken for the framework's own class",
    link="https://github.com/huggingface/accelerate/issues/2091",
    scenarios=SCENARIOS,
    variants=[Variant(LooksIntoTheBatchSampler, "list-of-batches", Kind.WRONG_ERROR, Build)],
    signs=[Sign(Rule.UNPROVOKED_ERROR, Condition.OWN_SAMPLER)],
    remedy="It needs nothing of a batch sampler but to iterate over it.",
    shown_on=[
        Shown("accelerate 0.24.0", "list-of-batches", Kind.WRONG_ERROR, fixed="accelerate 0.24.1")
    ],
)
