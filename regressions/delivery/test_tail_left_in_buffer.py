"""The last batches of each epoch are silently missing.

TorchRL's replay buffer stopped iterating as soon as a prefetch job had exhausted the sampler, with
batches still waiting in the prefetch queue. A slow consumer makes that certain. The opposite
mistake is to take an empty buffer for the end, which a slow last sample reveals.
"""

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.epoch import Epoch
from loaderguard.regression import (
    NO_WORKERS,
    WORKERS,
    Family,
    Regression,
    Sign,
    Variant,
)
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import (
    Fill,
    Finish,
    Iter,
    Next,
)

SLOW_CONSUMER = [Iter(), *[Next(), Fill()] * 4, Finish()]

SCENARIOS = [
    *Scenario("slow-consumer", SLOW_CONSUMER, dataset=Dataset(22)).across(NO_WORKERS, WORKERS),
    Scenario(
        "iterable-slow-consumer", SLOW_CONSUMER, Options(num_workers=2), Dataset(22, "iterable")
    ),
    *Scenario(
        "last-sample-takes-a-while",
        [Iter(), Finish()],
        dataset=Dataset(14, slow=(13,), slow_seconds=1.2),
    ).across(NO_WORKERS, WORKERS),
]


class EpochThatEndsWithItsSampler(Epoch):
    def ask(self, worker: int) -> None:
        waiting = len(self.turns)
        super().ask(worker)
        if len(self.turns) == waiting:
            self.turns.clear()


class DropsItsTail(DataLoader):
    parts = Parts(epoch=EpochThatEndsWithItsSampler)


regression = Regression(
    name="tail_left_in_buffer",
    family=Family.DELIVERY,
    title="The epoch ends when the producer does, with batches still in the buffer",
    link="https://github.com/pytorch/rl/pull/2178",
    scenarios=SCENARIOS,
    variants=[Variant(DropsItsTail, "slow-consumer[2-workers]", Kind.WRONG_DATA, Next)],
    signs=[Sign(Rule.SHORT_EPOCH)],
    remedy="The epoch ends when every request has been answered and taken, not when the sampler "
    "runs out.",
    why_not_shown="No built-in target has it, and TorchRL has not been tried.",
)
