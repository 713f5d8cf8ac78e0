"""A schedule that is built on `len(loader)` is off by a step in each epoch.

DALI rounded its length up, also where the short last batch was to be dropped. A length is held to
the batches only for a map-style dataset, as for a stream it is a guess.
"""

from typing import Any

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader
from loaderguard.regression import EPOCH, Family, Regression, Sign, Variant
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import Build, DropLoader, Finish, Length

COUNTED = [Length(), *EPOCH]

SCENARIOS = [
    Scenario("with-a-remainder", COUNTED, dataset=Dataset(18)),
    Scenario("with-no-remainder", COUNTED, Options(num_workers=2), Dataset(20)),
    Scenario("remainder-dropped", COUNTED, Options(drop_last=True), Dataset(18)),
    Scenario(
        "one-rank-of-two",
        [*COUNTED, DropLoader(), Build(), *COUNTED],
        Options(world_size=2),
        Dataset(18),
    ),
]


class AlwaysRoundsUp(DataLoader):
    def __len__(self) -> int:
        samples: Any = self.dataset if self.sampler is None else self.sampler
        return -(-len(samples) // (self.batch_size or 1))


regression = Regression(
    name="length_disagrees",
    family=Family.DELIVERY,
    title="len(loader) is not the number of batches",
    link="https://github.com/NVIDIA/DALI/issues/2607",
    scenarios=SCENARIOS,
    variants=[Variant(AlwaysRoundsUp, "remainder-dropped", Kind.WRONG_DATA, Finish)],
    signs=[Sign(Rule.LENGTH)],
    remedy="Its length is that of the batch sampler which makes the batches.",
    why_not_shown="No built-in target has it, and DALI has not been tried.",
)
