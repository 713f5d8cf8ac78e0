"""A generic `SystemError`, which does not say what went wrong.

When a read failed, Paddle's reader thread killed the queue and raised the error again on its own
thread. The consumer learned only that the queue was dead. No maintainer confirms this, so the cause
is inferred. The message must arrive whichever sample fails, and the loader must not hang when
it is used again afterwards.
"""

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.epoch import Epoch
from loaderguard.loader.errors import Failure
from loaderguard.loader.messages import Batch
from loaderguard.regression import (
    NO_WORKERS,
    PERSISTENT,
    WORKERS,
    Family,
    Regression,
    Shown,
    Sign,
    Variant,
)
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import (
    Fill,
    Finish,
    Iter,
    Next,
    Reset,
)

SCENARIOS = [
    *Scenario("first-sample-fails", [Iter(), Finish()], dataset=Dataset(failing=(0,))).across(
        NO_WORKERS, WORKERS
    ),
    Scenario(
        "last-sample-fails-with-buffers-full",
        [Iter(), Next(), Fill(), Finish()],
        Options(num_workers=2),
        Dataset(13, failing=(12,)),
    ),
    Scenario(
        "chunks-first-sample-fails",
        [Iter(), Finish()],
        Options(num_workers=1),
        Dataset(40, "chunks", failing=(0,)),
    ),
    *Scenario(
        "used-again-afterwards",
        [Iter(), Finish(), Next(), Finish(), Reset(), Next()],
        dataset=Dataset(failing=(9,)),
    ).across(NO_WORKERS, PERSISTENT),
    *Scenario(
        "iterable-used-again-afterwards",
        [Iter(), Finish(), Next(), Finish()],
        dataset=Dataset(40, "iterable", failing=(9,)),
    ).across(WORKERS),
]


class EpochThatKillsItsQueue(Epoch):
    def advance(self) -> Batch | Failure | None:
        outcome = super().advance()
        return (
            Failure(SystemError("the queue was killed"))
            if isinstance(outcome, Failure)
            else outcome
        )


class ReportsOnlyTheQueue(DataLoader):
    parts = Parts(epoch=EpochThatKillsItsQueue)


regression = Regression(
    name="cause_left_behind",
    family=Family.ERRORS,
    title="The consumer learns that the queue was killed, but not why",
    link="https://github.com/PaddlePaddle/Paddle/issues/31250",
    scenarios=SCENARIOS,
    variants=[
        Variant(ReportsOnlyTheQueue, "first-sample-fails[no-workers]", Kind.WRONG_ERROR, Finish)
    ],
    signs=[Sign(Rule.LOST_MESSAGE, Rule.LOST_ERROR)],
    remedy="The worker sends the exception and its traceback in the batch's place, and `next()` "
    "raises it.",
    shown_on=[Shown("paddlepaddle 3.3.1", "first-sample-fails[2-workers]", Kind.WRONG_ERROR)],
)
