"""Distributed training hangs when there are few shards.

With fewer shards than processes, WebDataset left a rank with no data. It never reached the step's
collective call, and the others waited. The explanation is a commenter's, so the cause is inferred.

The ranks run at the same time, so a collective inside the loader hangs here too. Their
shares are then compared: in each epoch, the same number of batches on each, and every sample on one
of them unless `drop_last` is set. Where a target reads shards, each has four samples. A plain
loader takes part by naming `rank` and `world_size`.
"""

from collections.abc import Sequence
from typing import Any

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader
from loaderguard.loader.samplers import DistributedSampler
from loaderguard.loader.schedule import Schedule
from loaderguard.regression import (
    EPOCH,
    HANGS,
    Clue,
    Family,
    Regression,
    Shown,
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
    SetEpoch,
    Step,
)


def ranks(
    name: str,
    length: int,
    options: Options,
    kind: str = "map",
    epoch: Sequence[Step] = (Iter(), Finish()),
) -> Scenario:
    others = [Break(), DropLoader(), Build(), *epoch] * (options.world_size - 1)
    return Scenario(name, [*epoch, *others], options, Dataset(length, kind))


SCENARIOS = [
    ranks("one-sample-two-ranks", 1, Options(world_size=2)),
    ranks("one-sample-over", 25, Options(num_workers=2, world_size=3)),
    ranks("even-shares", 48, Options(world_size=2)),
    ranks("shuffled-shares", 50, Options(shuffle=True, world_size=2)),
    ranks("shares-of-a-stream", 48, Options(num_workers=2, world_size=2), "iterable"),
    ranks("two-shards-three-ranks", 8, Options(world_size=3)),
    ranks("dropped-on-request", 27, Options(drop_last=True, world_size=2)),
    ranks(
        "shuffled-in-each-epoch",
        48,
        Options(shuffle=True, world_size=2),
        epoch=[SetEpoch(0), *EPOCH, SetEpoch(1), Iter(), Finish()],
    ),
]


class DealsWithoutPadding(DataLoader):
    def share(self, sampler: DistributedSampler) -> Sequence[int]:
        return range(sampler.rank, len(self.dataset), sampler.num_replicas)

    def _make_schedule(self, *arguments: Any) -> Schedule:
        if isinstance(self.sampler, DistributedSampler):
            self.sampler = self.share(self.sampler)
        return super()._make_schedule(*arguments)


class DealsWholeShards(DealsWithoutPadding):
    def share(self, sampler: DistributedSampler) -> Sequence[int]:
        samples = range(len(self.dataset))
        return [sample for sample in samples if sample // 4 % sampler.num_replicas == sampler.rank]


class ReshufflesByItself(DataLoader):
    def set_epoch(self, epoch: int) -> None:
        super().set_epoch(epoch * (1 + getattr(self.sampler, "rank", 0)))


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
        Variant(DealsWholeShards, "two-shards-three-ranks", Kind.WRONG_DATA, Finish),
        Variant(ReshufflesByItself, "shuffled-in-each-epoch", Kind.WRONG_DATA, Finish),
        Variant(IgnoresItsRank, "even-shares", Kind.WRONG_DATA, Finish),
    ],
    signs=[
        Sign(Rule.RANKS, Rule.UNEQUAL_RANKS),
        Sign.in_a_job(*HANGS, Clue.COLLECTIVE),
        Sign.in_a_job(Rule.UNEQUAL_RANKS),
    ],
    remedy="Its distributed sampler repeats a few samples, so that all ranks get the same number.",
    shown_on=[Shown("webdataset 1.0.2", "two-shards-three-ranks", Kind.WRONG_DATA)],
)
