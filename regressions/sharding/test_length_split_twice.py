"""`len(loader)` is a fraction of the batches that a rank gets.

accelerate's dispatcher divided its length by the number of ranks. That is right where it deals out
whole batches, and wrong with `split_batches`, where each rank gets a part of every batch. That
takes a preset of the target's. Each of the two settings alone had a wrong length before, in
huggingface/accelerate#121 and #175.
"""

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader
from loaderguard.regression import EPOCH, Condition, Family, Regression, Shown, Sign, Variant
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import Build, DropLoader, Finish, Length

COUNTED = [Length(), *EPOCH]
PLAIN = "length_disagrees/one-rank-of-two"
SCENARIOS = [
    Scenario(
        f"counted-with-preset-{preset}",
        [*COUNTED, DropLoader(), Build(), *COUNTED],
        Options(world_size=2, preset=preset),
        Dataset(16),
    )
    for preset in (1, 2, 3)
]


class DividesItsLength(DataLoader):
    def __len__(self) -> int:
        return super().__len__() // getattr(self.sampler, "num_replicas", 1)


regression = Regression(
    name="length_split_twice",
    family=Family.SHARDING,
    title="A length that is already one rank's is divided among the ranks",
    link="https://github.com/huggingface/accelerate/pull/509",
    scenarios=SCENARIOS,
    shares=[PLAIN],
    variants=[Variant(DividesItsLength, PLAIN, Kind.WRONG_DATA, Finish)],
    signs=[Sign(Rule.LENGTH, Condition.RANKS)],
    remedy="Its length is that of the rank's own batch sampler.",
    shown_on=[
        Shown(
            "accelerate 0.10.0", "counted-with-preset-3", Kind.WRONG_DATA, fixed="accelerate 0.11.0"
        )
    ],
)
