"""The distributed sampler fails an assertion on a very small dataset.

To give each rank as many samples, PyTorch appended the start of the indices to their end. That is
at most one more copy, and too few when there are over twice as many ranks as samples. Paddle had
the same, in PaddlePaddle/Paddle#59390.
"""

from typing import Any

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader
from loaderguard.loader.samplers import DistributedSampler
from loaderguard.loader.schedule import Schedule
from loaderguard.regression import EPOCH, Condition, Family, Regression, Shown, Sign, Variant
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import Build, DropLoader, Finish

SCENARIOS = [
    Scenario(
        "one-sample-three-ranks",
        [*EPOCH, *[DropLoader(), Build(), *EPOCH] * 2],
        Options(world_size=3),
        Dataset(1),
    )
]


class PadsWithOneCopy(DataLoader):
    def _make_schedule(self, *arguments: Any) -> Schedule:
        sampler = self.sampler
        if isinstance(sampler, DistributedSampler) and not sampler.shuffle:
            indices = list(range(len(self.dataset)))
            indices += indices[: -len(indices) % sampler.num_replicas]
            self.sampler = indices[sampler.rank :: sampler.num_replicas]
        return super()._make_schedule(*arguments)


regression = Regression(
    name="padding_too_short",
    family=Family.SHARDING,
    title="With more ranks than samples, the padding runs out",
    link="https://github.com/pytorch/pytorch/issues/45324",
    scenarios=SCENARIOS,
    variants=[Variant(PadsWithOneCopy, "one-sample-three-ranks", Kind.WRONG_DATA, Finish)],
    signs=[Sign(Rule.UNPROVOKED_ERROR, Condition.RANKS), Sign(Rule.UNEQUAL_RANKS)],
    remedy="Its sampler repeats the indices as often as it takes.",
    shown_on=[
        Shown("torch 1.7.0", "one-sample-three-ranks", Kind.WRONG_ERROR, fixed="torch 2.13.0")
    ],
)
