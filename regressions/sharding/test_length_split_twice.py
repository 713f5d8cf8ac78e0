"""`len(loader)` is a fraction of the batches that a rank gets.

accelerate's dispatcher divided its length by the number of ranks. That is right where it deals out
whole batches, and wrong with `split_batches`, where each rank gets a part of every batch. That
takes a preset of the target's.
"""

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader
from loaderguard.regression import EPOCH, Condition, Family, Regression, Shown, Sign, Variant
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import Build, DropLoader, Finish, Length

COUNTED = [Length(), *EPOCH]
PLAIN = "length_disagrees/one-rank-of-two"
PRESET = Scenario(
    "counted-with-a-preset",
    [*COUNTED, DropLoader(), Build(), *COUNTED],
    Options(world_size=2, preset=3),
    Dataset(16),
)


class DividesItsLength(DataLoader):
    def __len__(self) -> int:
        return super().__len__() // getattr(self.sampler, "num_replicas", 1)


regression = Regression(
    name="length_split_twice",
    family=Family.SHARDING,
    title="A length that is already one rank's is divided among the ranks",
    link="https://github.com/huggingface/accelerate/pull/509",
    scenarios=[PRESET],
    shares=[PLAIN],
    variants=[Variant(DividesItsLength, PLAIN, Kind.WRONG_DATA, Finish)],
    signs=[Sign(Rule.LENGTH, Condition.RANKS)],
    remedy="Its length is that of the rank's own batch sampler.",
    shown_on=[Shown("accelerate 0.10.0", PRESET.name, Kind.WRONG_DATA, fixed="accelerate 0.11.0")],
)
