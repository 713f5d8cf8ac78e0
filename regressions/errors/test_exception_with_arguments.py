"""A `TypeError` about a missing argument, in place of the dataset's error.

PyTorch rebuilt a worker's exception in the parent as `exc_type(message)`, which fails for a type
that takes more arguments. Plain pickle fails too if `__init__` cannot be called with the
exception's own `args`. The type may change on the way; the message must arrive.
"""

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.epoch import Epoch
from loaderguard.loader.errors import Failure
from loaderguard.loader.messages import Batch
from loaderguard.regression import (
    HANGS,
    THREADS,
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
    Finish,
    Iter,
)

SCENARIOS = [
    *Scenario(
        "two-arguments", [Iter(), Finish()], dataset=Dataset(failing=(9,), error="two-arguments")
    ).across(WORKERS, THREADS),
    Scenario(
        "iterable-two-arguments",
        [Iter(), Finish()],
        Options(num_workers=1),
        Dataset(40, "iterable", failing=(9,), error="two-arguments"),
    ),
]


class EpochThatRebuildsErrors(Epoch):
    def advance(self) -> Batch | Failure | None:
        outcome = super().advance()
        if not isinstance(outcome, Failure):
            return outcome
        error = outcome.take()
        return Failure(type(error)(str(error)))


class RebuildsFromTheMessage(DataLoader):
    parts = Parts(epoch=EpochThatRebuildsErrors)


regression = Regression(
    name="exception_with_arguments",
    family=Family.ERRORS,
    title="Rebuilding a worker's exception fails, and hides the real one",
    link="https://github.com/pytorch/pytorch/issues/30147",
    scenarios=SCENARIOS,
    variants=[
        Variant(RebuildsFromTheMessage, "two-arguments[2-workers]", Kind.WRONG_ERROR, Finish)
    ],
    signs=[
        Sign(Rule.LOST_MESSAGE, Rule.TRACEBACK, *HANGS, Condition.RAISES, Condition.TWO_ARGUMENTS)
    ],
    remedy="The worker tries the round trip through pickle, and has another form ready if that "
    "fails.",
    shown_on=[
        Shown("torch 1.7.0", "two-arguments[2-workers]", Kind.WRONG_ERROR, fixed="torch 2.13.0")
    ],
)
