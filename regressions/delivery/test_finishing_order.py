"""Predictions no longer line up with their inputs.

Keras's workers each put a batch on the queue when it was ready, and nothing restored the sequence.
Equal read times hide that, so here an early batch is held until the later ones have been read.
"""

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader
from loaderguard.loader.iterator import BatchIterator
from loaderguard.regression import (
    MIB,
    THREADS,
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
    Hold,
    Iter,
    Next,
)

SCENARIOS = [
    *Scenario("first-batch-is-last-to-finish", [Hold(0), Iter(), Finish()]).across(
        WORKERS, THREADS
    ),
    Scenario(
        "overtaken-in-mid-epoch",
        [Hold(13), Iter(), Next(2), Fill(), Finish()],
        Options(num_workers=3),
        Dataset(43),
    ),
    Scenario(
        "uneven-large-batches",
        [Iter(), Finish()],
        Options(2, num_workers=3),
        Dataset(19, array_bytes=MIB, slow=(2, 9), slow_seconds=0.1),
    ),
]


class FirstComeFirstServed(DataLoader):
    def __iter__(self) -> BatchIterator:
        self.in_order = False
        return super().__iter__()


regression = Regression(
    name="finishing_order",
    family=Family.DELIVERY,
    title="Batches arrive in the order that the workers finish them",
    link="https://github.com/keras-team/keras/issues/6745",
    scenarios=SCENARIOS,
    variants=[
        Variant(
            FirstComeFirstServed,
            "first-batch-is-last-to-finish[2-workers]",
            Kind.WRONG_DATA,
            Finish,
        )
    ],
    signs=[Sign(Rule.OUT_OF_ORDER)],
    remedy="It notes which worker got each request, and takes the replies in that order.",
    why_not_shown="No built-in target has it, and Keras 2.0 has not been tried.",
)
