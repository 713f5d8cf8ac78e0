"""With `drop_last`, some samples come twice while others are left out.

PyTorch's distributed sampler padded the indices, and gave each rank a block of them. All of the
padding was then on the last rank, while every rank dropped its own end. Dealt out in turn, the
padding is at each rank's end, and is the first to be dropped.
"""

from typing import Any

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader
from loaderguard.loader.samplers import DistributedSampler
from loaderguard.loader.schedule import Schedule
from loaderguard.regression import EPOCH, Condition, Family, Regression, Sign, Variant
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import Build, DropLoader, Finish

SCENARIOS = [
    Scenario(
        "seven-samples-three-ranks",
        [*EPOCH, *[DropLoader(), Build(), *EPOCH] * 2],
        Options(batch_size=2, drop_last=True, world_size=3),
        Dataset(7),
    )
]


class SharesInBlocks(DataLoader):
    def _make_schedule(self, *arguments: Any) -> Schedule:
        sampler = self.sampler
        if isinstance(sampler, DistributedSampler) and not sampler.shuffle:
            length = len(self.dataset)
            share = -(-length // sampler.num_replicas)
            self.sampler = [(sampler.rank * share + at) % length for at in range(share)]
        return super()._make_schedule(*arguments)


regression = Regression(
    name="padding_outlasts_data",
    family=Family.SHARDING,
    title="drop_last drops real samples, and keeps the padding",
    link="https://github.com/pytorch/pytorch/pull/12474",
    scenarios=SCENARIOS,
    variants=[Variant(SharesInBlocks, "seven-samples-three-ranks", Kind.WRONG_DATA, Finish)],
    signs=[Sign(Rule.RANKS, Condition.DROP_LAST)],
    remedy="Its sampler deals the indices out in turn, so the padding comes last on each rank.",
    why_not_shown="PyTorch 0.4.1, which had it, has not been tried.",
)
