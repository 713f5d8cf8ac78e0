"""Each rank's batches are smaller than its share of `batch_size`.

With `split_batches`, accelerate divided the batch size of a stream by the number of ranks. Its
dispatcher then split each of those batches among the ranks again. No sample is lost, but a step
trains on fewer than the program asked for. That takes a preset of the target's.
"""

from typing import Any

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader
from loaderguard.loader.schedule import Schedule
from loaderguard.regression import EPOCH, Family, Regression, Shown, Sign, Variant
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import Build, DropLoader, Finish

TWO_RANKS = [*EPOCH, DropLoader(), Build(), *EPOCH]
PLAIN = "length_disagrees/one-rank-of-two"
PRESET = Scenario(
    "a-stream-with-a-preset", TWO_RANKS, Options(world_size=2, preset=1), Dataset(16, "iterable")
)


class DividesTwice(DataLoader):
    def _make_schedule(self, *arguments: Any) -> Schedule:
        if self.batch_size:
            self.batch_size //= getattr(self.sampler, "num_replicas", 1) ** 2
        return super()._make_schedule(*arguments)


regression = Regression(
    name="batch_split_twice",
    family=Family.SHARDING,
    title="The batch size is divided by the number of ranks twice",
    link="https://github.com/huggingface/accelerate/pull/937",
    scenarios=[PRESET],
    shares=[PLAIN],
    variants=[Variant(DividesTwice, PLAIN, Kind.WRONG_DATA, Finish)],
    signs=[Sign(Rule.SHORT_BATCH)],
    remedy="`batch_size` is for one rank, and only the sampler knows of the others.",
    shown_on=[Shown("accelerate 0.15.0", PRESET.name, Kind.WRONG_DATA, fixed="accelerate 0.16.0")],
)
