"""Distributed training hangs when there are few shards.

With fewer shards than processes, WebDataset left a rank with no data. It never reached the step's
collective call, and the others waited. The explanation is a commenter's, so the cause is inferred.

The ranks are played at the same time, so a collective inside the loader hangs here too. Their
shares are then compared: the same number of batches on each, and every sample on one of them. A
plain loader takes part by naming `rank` and `world_size`.
"""

from typing import Any

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader
from loaderguard.loader.samplers import DistributedSampler
from loaderguard.loader.schedule import Schedule
from loaderguard.regression import (
    Family,
    Regression,
    Sign,
    Variant,
)
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import (
    Break,
    Build,
    DropLoader,
    Finish,
    Iter,
)


def ranks(name: str, length: int, options: Options, kind: str = "map") -> Scenario:
    epoch = [Iter(), Finish()]
    others = [Break(), DropLoader(), Build(), *epoch] * (options.world_size - 1)
    return Scenario(name, [*epoch, *others], options, Dataset(length, kind))


SCENARIOS = [
    ranks("one-sample-two-ranks", 1, Options(world_size=2)),
    ranks("one-sample-over", 25, Options(num_workers=2, world_size=3)),
    ranks("even-shares", 48, Options(world_size=2)),
    ranks("shuffled-shares", 50, Options(shuffle=True, world_size=2)),
    ranks("shares-of-a-stream", 48, Options(num_workers=2, world_size=2), "iterable"),
]


class DealsWithoutPadding(DataLoader):
    def share(self, sampler: DistributedSampler) -> range:
        return range(sampler.rank, len(self.dataset), sampler.num_replicas)

    def _make_schedule(self, *arguments: Any) -> Schedule:
        if isinstance(self.sampler, DistributedSampler):
            self.sampler = self.share(self.sampler)
        return super()._make_schedule(*arguments)


class IgnoresItsRank(DealsWithoutPadding):
    def share(self, sampler: DistributedSampler) -> range:
        return range(0, len(self.dataset), sampler.num_replicas)


regression = Regression(
    name="starved_rank",
    family=Family.SHARDING,
    title="One rank runs out of batches, and the others wait for it",
    link="https://github.com/webdataset/webdataset/issues/188",
    scenarios=SCENARIOS,
    variants=[
        Variant(DealsWithoutPadding, "one-sample-two-ranks", Kind.WRONG_DATA, Finish),
        Variant(IgnoresItsRank, "even-shares", Kind.WRONG_DATA, Finish),
    ],
    signs=[Sign(Rule.RANKS)],
    remedy="Its distributed sampler repeats a few samples, so that all ranks get the same number.",
)
