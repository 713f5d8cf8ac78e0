"""After about a thousand batches: "received 0 items of ancdata".

A tensor from a PyTorch worker lives in shared memory, and holds that memory's descriptor for as
long as it lives. A consumer that keeps its batches reaches the limit on open files. The socket then
drops the next descriptor silently, and the error names neither cause.
"""

import os
import weakref

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.epoch import Epoch
from loaderguard.loader.errors import Failure
from loaderguard.loader.messages import Batch
from loaderguard.regression import (
    NO_WORKERS,
    WORKERS,
    Condition,
    Family,
    Regression,
    Shown,
    Sign,
    Variant,
)
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import (
    Census,
    Collect,
    Fill,
    Iter,
    Next,
)

KEEPING = [Iter(), *[Next(6, keep=True), Fill(), Census()] * 3]
DROPPING = [Iter(), *[Next(6), Fill(), Collect(), Census()] * 3]

SCENARIOS = [
    *Scenario("batches-kept", KEEPING, dataset=Dataset(200, array_bytes=100_000)).across(
        NO_WORKERS, WORKERS
    ),
    Scenario(
        "batches-dropped", DROPPING, Options(num_workers=2), Dataset(200, array_bytes=100_000)
    ),
]


class EpochWithADescriptorForEach(Epoch):
    def advance(self) -> Batch | Failure | None:
        outcome = super().advance()
        if isinstance(outcome, Batch):
            weakref.finalize(outcome.data["values"], os.close, os.open(os.devnull, os.O_RDONLY))
        return outcome


class HoldsDescriptors(DataLoader):
    parts = Parts(epoch=EpochWithADescriptorForEach)


regression = Regression(
    name="descriptor_per_batch",
    family=Family.LEAK,
    title="Each batch that the consumer keeps holds a descriptor",
    link="https://github.com/pytorch/pytorch/issues/973",
    scenarios=SCENARIOS,
    variants=[Variant(HoldsDescriptors, "batches-kept[2-workers]", Kind.LEAK, Census)],
    signs=[Sign(Rule.CENSUS, Condition.KEPT), Sign(Rule.CENSUS, Condition.KEPT, Condition.LARGE)],
    remedy="Batches lie in a few reused blocks of shared memory, and a mapped block keeps no "
    "descriptor.",
    shown_on=[Shown("torch 2.13.0", "batches-kept[2-workers]", Kind.LEAK)],
)
